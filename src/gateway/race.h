/* race.h: connecting to whichever of several addresses answers first (RFC 8305). */
#pragma once

#include "policy/address.h"

#include <event2/event.h>

#define RACE_MAX 16

struct runner {
    struct address address;
    int fd; /* A blank socket to use, which the race takes over; or -1 for a new one. */
};

/* Takes over winner->fd. `error` is what has since become of the winner, or 0; with no winner it is the most
 * telling errno. The race is already freed. */
typedef void race_callback(void *context, const struct runner *winner, int error);

/* Starts them in the order given, 1 to RACE_MAX of them. Calls back later, never from here. With
 * `speaks_first` the server hears of the connection only with its first bytes, or after 200 ms. Until it
 * answers, keep setting TCP_QUICKACK. */
struct race *race_start(struct event_base *events, const struct runner *runners, size_t count, uint16_t port,
                        bool speaks_first, race_callback *callback, void *context);
void race_cancel(struct race **race); /* Accepts NULL, and leaves NULL. */
