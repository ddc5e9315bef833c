/* bulk.h: how the gateway is scheduled while it relays a fast stream.
 *
 * A gateway that wakes for each packet interrupts the two programs whose work sets the pace. Under
 * SCHED_BATCH it waits for a core, and then moves more at once. That would delay small exchanges, so it lasts
 * only as long as the stream. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

/* Ready when zeroed. */
struct bulk {
    uint64_t bytes; /* Relayed in the span that ends then. */
    int64_t span_end_ms;
    struct event *lull; /* Pending while the policy is changed. */
};

void bulk_count(struct bulk *bulk, struct event_base *events, uint64_t relayed);
