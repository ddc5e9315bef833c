/* The gateway's scheduling policy, as bytes are relayed. */
#include "base/mem.h"
#include "gateway/bulk.h"
#include "gateway/events.h"

#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/time.h>
#include <unistd.h>

#include <cmocka.h>

/* Relays `pieces`, each after a pause, and checks the policy then and after the lull. */
static void expect_policies(int first, uint64_t bytes, int pieces, unsigned pause_ms, int during, int after)
{
    if (sched_setscheduler(0, first, &(struct sched_param){ 0 }) < 0)
        skip();

    struct event_base *events = event_base_new();
    struct bulk bulk = { 0 };

    for (int i = 0; i < pieces; i++) {
        if (pause_ms)
            usleep(pause_ms * 1000);
        bulk_count(&bulk, events, bytes);
    }
    assert_int_equal(sched_getscheduler(0), during);
    event_base_dispatch(events);
    assert_int_equal(sched_getscheduler(0), after);
    event_drop(&bulk.lull);
    event_base_free(events);
}

static void a_fast_stream_is_batched_until_it_stops(void **state)
{
    (void)state;
    expect_policies(SCHED_OTHER, 16 * KIB, 4096, 0, SCHED_BATCH, SCHED_OTHER);
}

static void more_bytes_put_off_the_lull(void **state)
{
    (void)state;
    if (sched_getscheduler(0) != SCHED_OTHER)
        skip();

    struct event_base *events = event_base_new();
    struct bulk bulk = { 0 };
    struct timeval ends[2];

    for (size_t i = 0; i < COUNT(ends); i++) {
        bulk_count(&bulk, events, 2 * MIB);
        assert_true(event_pending(bulk.lull, EV_TIMEOUT, &ends[i]));
        usleep(60000);
    }
    timersub(&ends[1], &ends[0], &ends[0]);
    assert_true(ends[0].tv_sec > 0 || ends[0].tv_usec > 30000);
    event_base_dispatch(events);
    event_drop(&bulk.lull);
    event_base_free(events);
}

static void a_slow_stream_is_not(void **state)
{
    (void)state;
    expect_policies(SCHED_OTHER, MIB, 4, 30, SCHED_OTHER, SCHED_OTHER);
}

static void the_users_own_policy_stays(void **state)
{
    (void)state;
    expect_policies(SCHED_BATCH, 2 * MIB, 1, 0, SCHED_BATCH, SCHED_BATCH);
    expect_policies(SCHED_IDLE, 2 * MIB, 1, 0, SCHED_IDLE, SCHED_IDLE); /* Last: there may be no way back. */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fast_stream_is_batched_until_it_stops),
        cmocka_unit_test(more_bytes_put_off_the_lull),
        cmocka_unit_test(a_slow_stream_is_not),
        cmocka_unit_test(the_users_own_policy_stays),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
