#include "gateway/race.h"

#include "base/fd.h"
#include "base/mem.h"
#include "gateway/events.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#define HEAD_START_MS 250
#define GIVE_UP_MS 30000 /* After the last one has started. */

struct lane {
    struct race *race;
    struct runner runner;
    struct event *connected;
};

struct race {
    struct event *timer;
    race_callback *callback;
    void *context;
    uint16_t port;
    bool speaks_first;
    int error;
    size_t count, started, running;
    struct lane lanes[];
};

static void lane_close(struct lane *lane)
{
    event_drop(&lane->connected);
    fd_close(&lane->runner.fd);
}

void race_cancel(struct race **race)
{
    if (!*race)
        return;
    for (size_t i = 0; i < (*race)->count; i++)
        lane_close(&(*race)->lanes[i]);
    event_drop(&(*race)->timer);
    free(TAKE(*race));
}

static void finish(struct race *race, const struct runner *winner, int error)
{
    race_callback *callback = race->callback;
    void *context = race->context;

    race_cancel(&race);
    callback(context, winner, error);
}

static void note_failure(struct lane *lane, int error)
{
    /* That this machine lacks IPv6, or IPv4, says least about why a host is out of reach. */
    if (!lane->race->error || (error != ENETUNREACH && error != EAFNOSUPPORT && error != EADDRNOTAVAIL))
        lane->race->error = error;
    lane_close(lane);
}

static void on_connected(int fd, short what, void *context);

static bool lane_start(struct lane *lane)
{
    struct sockaddr_storage to;
    socklen_t len = address_to_socket(&lane->runner.address, lane->race->port, &to);
    int *fd = &lane->runner.fd;

    if (*fd < 0)
        *fd = socket(to.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* The first bytes then end the handshake, which saves a packet, and the server a wake-up. */
    if (*fd >= 0 && lane->race->speaks_first)
        setsockopt(*fd, IPPROTO_TCP, TCP_QUICKACK, &(int){ 0 }, sizeof(int));
    if (*fd < 0 || (connect(*fd, (struct sockaddr *)&to, len) < 0 && errno != EINPROGRESS))
        return false;
    lane->connected = event_make(event_get_base(lane->race->timer), *fd, EV_WRITE, on_connected, lane);
    return event_add(lane->connected, NULL) == 0;
}

static void start_next(struct race *race)
{
    while (race->started < race->count) {
        struct lane *lane = &race->lanes[race->started++];

        if (lane_start(lane)) {
            race->running++;
            break;
        }
        note_failure(lane, errno);
    }
    event_wait_ms(race->timer, race->running == 0            ? 0
                               : race->started < race->count ? HEAD_START_MS
                                                             : GIVE_UP_MS);
}

static void on_connected(int fd, short what, void *context)
{
    struct lane *lane = context;
    int error = 0;

    (void)what;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof error }) < 0)
        error = errno;
    /* These two come only after a handshake, and perhaps after bytes that must be passed on. */
    if (error == 0 || error == ECONNRESET || error == EPIPE) {
        finish(lane->race, &(struct runner){ lane->runner.address, fd_take(&lane->runner.fd) }, error);
        return;
    }
    lane->race->running--;
    note_failure(lane, error);
    start_next(lane->race);
}

static void on_timer(int fd, short what, void *context)
{
    struct race *race = context;

    (void)fd, (void)what;
    if (race->started < race->count)
        start_next(race);
    else
        finish(race, NULL, race->running > 0 ? ETIMEDOUT : race->error);
}

struct race *race_start(struct event_base *events, const struct runner *runners, size_t count, uint16_t port,
                        bool speaks_first, race_callback *callback, void *context)
{
    struct race *race = mem_alloc(sizeof *race + count * sizeof *race->lanes);

    *race = (struct race){
        timer_make(events, on_timer, race), callback, context, port, speaks_first, .count = count
    };
    for (size_t i = 0; i < count; i++)
        race->lanes[i] = (struct lane){ race, runners[i] };
    start_next(race);
    return race;
}
