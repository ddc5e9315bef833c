/* A connection ends in one of three ways, and none of them is a timeout.
 *
 *   - Both flows end. Each end is passed on as it comes, so a half-closed connection goes on working.
 *   - A socket fails. What it had already sent is delivered, and the other is then reset, so that a reply
 *     that was cut short never looks complete.
 *   - The stage, or the dial, refuses. */
#include "gateway/connection.h"

#include "base/fd.h"
#include "gateway/events.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>

#define STEPS_PER_TURN 32
/* In the kernel. Without this, each stalled reader ties up megabytes there. */
#define UNSENT_MAX (128 * KIB)
#define KEEPALIVE_IDLE_SECONDS 60
#define DISCARD_MAX MIB
/* A connection may always hold an ordinary head. Those that hold more share a budget. */
#define HELD_FREELY (5 * KIB)
#define HELD_BUDGET (16 * MIB)

struct connection {
    struct passage passage;
    const struct stage *stage;
    struct target target;
    struct side inside, outside; /* Of the sandbox. The client is inside, unless the port is published. */
    struct event *inside_event, *outside_event, *next_turn;
    struct dial *dial;
    bool out_passed_on, in_passed_on; /* The end of each flow. */
    size_t held, discarded;
    json_t *record;
    LIST_ENTRY(connection) link;
};

enum outcome {
    OUTCOME_IDLE,
    OUTCOME_BUSY,
    OUTCOME_WAITING, /* For the other flow. */
    OUTCOME_DONE,
    OUTCOME_DIAL,
    OUTCOME_CLOSE,
};

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

void close_with_reset(int *fd)
{
    if (*fd >= 0)
        setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 }, sizeof(struct linger));
    fd_close(fd);
}

void socket_tune(int fd)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_MAX);
    /* The client's own probes stop here. These keep a NAT's entry alive, and notice a peer that has gone. */
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

bool socket_is_drained(int fd)
{
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 1);
    return poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, 0) != 0;
}

static void write_record(struct connection *c)
{
    json_object_set_new(c->record, "bytes_out", json_integer((json_int_t)c->passage.out.delivered));
    json_object_set_new(c->record, "bytes_in", json_integer((json_int_t)c->passage.in.delivered));
    audit_write(&c->passage.gateway->log, "connect", json_incref(c->record));
}

/* A socket that has not been given a proper end is reset. */
static void end(struct connection *c)
{
    struct gateway *gateway = c->passage.gateway;

    if (c->passage.dialled)
        write_record(c);
    dial_free(&c->dial);
    event_drop(&c->inside_event);
    event_drop(&c->outside_event);
    event_drop(&c->next_turn);
    (c->in_passed_on ? fd_close : close_with_reset)(&c->inside.fd);
    (c->out_passed_on ? fd_close : close_with_reset)(&c->outside.fd);
    flow_clear(&c->passage.out, &gateway->pipes);
    flow_clear(&c->passage.in, &gateway->pipes);
    gateway->clients--;
    gateway->sending -= !c->out_passed_on;
    gateway->held_bytes -= c->held;
    LIST_REMOVE(c, link);
    json_decref(c->record);
    free(c->passage.state);
    free(c);
}

static void end_with_last_words(struct connection *c)
{
    struct slice words = buf_slice(&c->passage.in.inserted);

    if (words.len > 0 && send(c->inside.fd, words.ptr, words.len, MSG_NOSIGNAL) == (ssize_t)words.len) {
        flow_discard(&c->passage.out, DISCARD_MAX); /* Unread bytes would make the close a reset. */
        c->in_passed_on = true;
    }
    end(c);
}

static enum outcome pump(struct connection *c, struct flow *flow, enum verdict (*judge)(struct passage *))
{
    for (int step = 0; step < STEPS_PER_TURN; step++) {
        if (flow->to->error)
            return OUTCOME_IDLE;

        enum flow_status status = flow_step(flow, &c->passage.gateway->pipes);
        if (status == FLOW_MOVED)
            continue;
        if (status != FLOW_UNJUDGED)
            return status == FLOW_DONE ? OUTCOME_DONE : OUTCOME_IDLE;
        switch (judge(&c->passage)) {
        case VERDICT_GO:
            break;
        case VERDICT_MORE:
            if (!flow_hold_more(flow))
                return OUTCOME_IDLE;
            break;
        case VERDICT_WAIT:
            return OUTCOME_WAITING;
        case VERDICT_DIAL:
            return OUTCOME_DIAL;
        case VERDICT_CLOSE:
            return OUTCOME_CLOSE;
        }
    }
    return OUTCOME_BUSY;
}

static bool within_budget(struct connection *c)
{
    struct gateway *gateway = c->passage.gateway;
    size_t memory = flow_memory(&c->passage.out) + flow_memory(&c->passage.in), before = c->held;

    c->held = memory > HELD_FREELY ? memory : 0;
    gateway->held_bytes += c->held - before;
    if (c->held <= before || gateway->held_bytes <= HELD_BUDGET)
        return true;
    passage_report(
        &c->passage, "connect",
        &(struct explanation){ .allowed = true, .reason = "too many connections have unfinished heads" });
    return false;
}

/* EPIPE is how the kernel reports a reset that came after a proper end. */
static bool ended_properly(const struct flow *flow, enum outcome outcome)
{
    return outcome == OUTCOME_DONE && (flow->from->error == 0 || flow->from->error == EPIPE);
}

static void pass_ends_on(struct connection *c, enum outcome out, enum outcome in)
{
    if (!c->out_passed_on && ended_properly(&c->passage.out, out)) {
        shutdown(c->outside.fd, SHUT_WR);
        c->out_passed_on = true;
        c->passage.gateway->sending--;
    }
    if (!c->in_passed_on && ended_properly(&c->passage.in, in)) {
        shutdown(c->inside.fd, SHUT_WR);
        c->in_passed_on = true;
    }
}

/* After a socket has failed: whether the other has been sent all that it will get. */
static bool is_wound_up(struct connection *c, struct flow *last, enum outcome outcome, struct flow *futile)
{
    /* A peer that is stuck writing would never read. One that keeps on writing must be told. */
    for (size_t n; c->discarded < DISCARD_MAX && (n = flow_discard(futile, DISCARD_MAX)) > 0;)
        c->discarded += n;
    if (last->to->error || c->discarded >= DISCARD_MAX || outcome == OUTCOME_WAITING)
        return true;
    return outcome == OUTCOME_DONE && socket_is_drained(last->to->fd);
}

static bool is_over(struct connection *c, enum outcome out, enum outcome in)
{
    if (!c->passage.dialled)
        return out == OUTCOME_DONE || c->inside.error;
    pass_ends_on(c, out, in);
    if (c->outside.error)
        return is_wound_up(c, &c->passage.in, in, &c->passage.out);
    if (c->inside.error)
        return is_wound_up(c, &c->passage.out, out, &c->passage.in);
    return c->out_passed_on && c->in_passed_on;
}

static void on_dialled(void *context, const struct dialled *result);

static uint64_t delivered(const struct connection *c)
{
    return c->passage.out.delivered + c->passage.in.delivered;
}

/* Where bytes ended the handshake, sending makes the kernel delay its next acknowledgement. A server that
 * waits for one in the middle of its first reply, as with Nagle's algorithm, would lose 40 ms. */
static void acknowledge_at_once(const struct connection *c)
{
    if (c->target.speaks_first && c->passage.dialled)
        set_option(c->outside.fd, IPPROTO_TCP, TCP_QUICKACK, 1);
}

static void advance(struct connection *c)
{
    struct gateway *gateway = c->passage.gateway;
    uint64_t before = delivered(c);
    bool was_unanswered = c->passage.in.delivered == 0;
    enum outcome out = pump(c, &c->passage.out, c->stage->judge_out), in = OUTCOME_IDLE;

    if (out != OUTCOME_CLOSE && c->passage.dialled)
        in = pump(c, &c->passage.in, c->stage->judge_in);
    if (out == OUTCOME_WAITING && in != OUTCOME_CLOSE)
        out = pump(c, &c->passage.out, c->stage->judge_out);
    if (was_unanswered)
        acknowledge_at_once(c);
    bulk_count(&gateway->bulk, gateway->events, delivered(c) - before);

    if (out == OUTCOME_CLOSE || in == OUTCOME_CLOSE)
        end_with_last_words(c);
    else if (!within_budget(c) || is_over(c, out, in))
        end(c);
    else if (out == OUTCOME_DIAL)
        c->dial = dial_start(gateway, &c->target, on_dialled, c);
    else if (out == OUTCOME_BUSY || in == OUTCOME_BUSY)
        event_wait_ms(c->next_turn, 0); /* After every other connection has had one. */
}

static void on_event(int fd, short what, void *context)
{
    struct connection *c = context;

    if (fd >= 0) {
        struct flow *flow = fd == c->inside.fd ? &c->passage.out : &c->passage.in;
        struct side *side = flow->from;

        side->readable = side->readable || what & EV_READ;
        side->writable = side->writable || what & EV_WRITE;
        if (flow->ended && !side->error) /* No read will find out. */
            getsockopt(fd, SOL_SOCKET, SO_ERROR, &side->error, &(socklen_t){ sizeof side->error });
    }
    if (!c->dial)
        advance(c);
}

static bool attach(struct connection *c, bool inside, int fd, int error)
{
    struct event **event = inside ? &c->inside_event : &c->outside_event;

    *(inside ? &c->inside : &c->outside) = (struct side){ .fd = fd, .writable = true, .error = error };
    socket_tune(fd);
    *event = event_make(c->passage.gateway->events, fd, EV_READ | EV_WRITE | EV_ET | EV_PERSIST, on_event, c);
    return event_add(*event, NULL) == 0;
}

static void report_failure(struct connection *c, const struct explanation *why)
{
    /* A visitor who comes before the server is up is no news to the sandbox. */
    if (c->target.kind != TARGET_PUBLISHED) {
        passage_report(&c->passage, "connect", why);
        return;
    }
    json_object_set_new(c->record, "reason", audit_text(why->reason));
    json_object_set_new(c->record, "failed", json_true());
    write_record(c);
}

void record_route(json_t *record, const struct dialled *result)
{
    char address[ADDRESS_TEXT_SIZE];

    if (result->proxy)
        json_object_set_new(record, "proxy",
                            json_sprintf("%s:%u", result->proxy->host.text, result->proxy->port));
    else
        json_object_set_new(record, "address", json_string(address_format(&result->address, address)));
    if (result->unchecked)
        json_object_set_new(record, "unchecked", json_true());
}

static void on_dialled(void *context, const struct dialled *result)
{
    struct connection *c = context;

    if (result->fd < 0) {
        report_failure(c, result->why);
        end(c);
        return;
    }
    c->passage.dialled = true;
    c->passage.proxy = c->stage->sends_requests ? result->proxy : NULL;
    record_route(c->record, result);
    if (result->early.len > 0)
        buf_add(&c->passage.in.held, result->early);

    bool attached = attach(c, c->target.kind == TARGET_PUBLISHED, result->fd, result->error);
    dial_free(&c->dial);
    if (!attached) /* Otherwise the socket's first event, which is due at once, takes it from here. */
        end(c);
}

void connection_start(struct gateway *gateway, int fd, const struct target *target, const struct stage *stage,
                      const char *rule)
{
    struct connection *c = mem_alloc(sizeof *c);

    c->passage =
        (struct passage){ gateway, *target->host, target->port, .state = mem_alloc(stage->state_size) };
    c->passage.one_request = target->one_request;
    c->stage = stage;
    c->target = *target;
    c->target.host = &c->passage.host;
    c->target.sends_requests = stage->sends_requests;
    c->target.speaks_first = !stage->dials_first;
    c->inside.fd = c->outside.fd = -1;
    c->next_turn = timer_make(gateway->events, on_event, c);
    c->record = json_pack("{ss ss si so}", "decision", "allow", "host", c->passage.host.text, "port",
                          target->port, "rule", audit_text(rule));
    flow_init(&c->passage.out, &c->inside, &c->outside);
    flow_init(&c->passage.in, &c->outside, &c->inside);
    c->passage.out.credit = stage->judge_out ? 0 : FLOW_UNLIMITED;
    c->passage.in.credit = stage->judge_in ? 0 : FLOW_UNLIMITED;
    LIST_INSERT_HEAD(&gateway->connections, c, link);
    gateway->clients++;
    gateway->sending++;

    if (!attach(c, target->kind != TARGET_PUBLISHED, fd, 0))
        end(c);
    else if (stage->dials_first)
        c->dial = dial_start(gateway, &c->target, on_dialled, c);
}

/* The sockets of a sandbox that has ended are closed, so only bytes can be holding up the end of a flow. */
static bool is_delivering(const struct connection *c)
{
    return c->passage.dialled && !c->out_passed_on && !c->outside.error;
}

bool connections_delivering(const struct gateway *gateway, uint64_t *progress)
{
    bool any = false;

    *progress = 0;
    for (const struct connection *c = LIST_FIRST(&gateway->connections); c; c = LIST_NEXT(c, link)) {
        if (is_delivering(c)) {
            any = true;
            *progress += c->passage.out.delivered;
        }
    }
    return any;
}

void connections_end(struct gateway *gateway, bool sandbox_ended)
{
    static const struct explanation undelivered = {
        .allowed = true, .reason = "some of what the command sent before it ended was not delivered"
    };
    static const struct explanation too_late = { .allowed = true,
                                                 .reason = "no answer came before the command ended" };

    for (struct connection *c = LIST_FIRST(&gateway->connections), *next; c; c = next) {
        next = LIST_NEXT(c, link);
        if (c->dial)
            report_failure(c, &too_late);
        else if (sandbox_ended && is_delivering(c))
            passage_report(&c->passage, "connect", &undelivered);
        end(c);
    }
}
