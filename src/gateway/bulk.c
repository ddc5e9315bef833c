#include "gateway/bulk.h"

#include "base/clock.h"
#include "base/mem.h"
#include "gateway/events.h"

#include <sched.h>

#define BULK_BYTES (2 * MIB) /* In one span, so about 100 MB/s. */
#define SPAN_MS 20

static bool change_policy(int from, int to)
{
    return sched_getscheduler(0) == from && sched_setscheduler(0, to, &(struct sched_param){ 0 }) == 0;
}

static void on_lull(int fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    change_policy(SCHED_BATCH, SCHED_OTHER);
}

static void begin_span(struct bulk *bulk, int64_t now_ms)
{
    bulk->bytes = 0;
    bulk->span_end_ms = now_ms + SPAN_MS;
}

void bulk_count(struct bulk *bulk, struct event_base *events, uint64_t relayed)
{
    int64_t now_ms = clock_now_ms();

    if (now_ms >= bulk->span_end_ms)
        begin_span(bulk, now_ms);
    bulk->bytes += relayed;
    if (bulk->bytes < BULK_BYTES)
        return;
    begin_span(bulk, now_ms);
    if (!bulk->lull)
        bulk->lull = timer_make(events, on_lull, NULL);
    /* A policy that the user chose stays. */
    if (event_pending(bulk->lull, EV_TIMEOUT, NULL) || change_policy(SCHED_OTHER, SCHED_BATCH))
        event_wait_ms(bulk->lull, SPAN_MS);
}
