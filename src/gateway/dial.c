/* A remote host takes these steps, each of which may wait: resolve it, guard each address, and race those
 * that passed. With a parent proxy the last becomes: resolve the proxy, race its addresses, and ask for a
 * tunnel. */
#include "gateway/dial.h"

#include "base/clock.h"
#include "base/fd.h"
#include "gateway/ask.h"
#include "gateway/events.h"
#include "gateway/lender.h"
#include "gateway/race.h"
#include "gateway/resolver.h"

#include <errno.h>
#include <ifaddrs.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OWN_ADDRESSES_FRESH_MS 1000
#define PROXY_WAIT_MS 120000 /* Longer than proxies take to give up on a host themselves. */
#define PROXY_ANSWER_MAX (16 * KIB)

struct dial {
    struct gateway *gateway;
    struct target target;
    dial_callback *callback;
    void *context;
    struct dialled result;

    struct event *event; /* For the first step, and later for the proxy's answer. */
    struct hold hold;
    struct question question;
    struct loan loan;
    struct race *race;
    struct buf proxy_answer;
};

void dial_free(struct dial **dial)
{
    if (!*dial)
        return;
    event_drop(&(*dial)->event);
    hold_cancel(&(*dial)->hold);
    question_cancel(&(*dial)->question);
    loan_cancel(&(*dial)->loan);
    race_cancel(&(*dial)->race);
    buf_clear(&(*dial)->proxy_answer);
    fd_close(&(*dial)->result.fd);
    free(TAKE(*dial));
}

/* The dial may be gone after any of these three. */
static void succeed(struct dial *dial)
{
    struct dialled result = dial->result;

    event_drop(&dial->event);
    dial->result.fd = -1;
    dial->callback(dial->context, &result);
}

static void give_up(struct dial *dial, const struct explanation *why)
{
    dial->callback(dial->context, &(struct dialled){ .fd = -1, .why = why });
}

PRINTF(2) static void fail(struct dial *dial, const char *format, ...)
{
    struct explanation why = { .allowed = true };
    va_list args;

    va_start(args, format);
    vsnprintf(why.reason, sizeof why.reason, format, args);
    va_end(args);
    give_up(dial, &why);
}

char *authority_format(const struct host *host, uint16_t port, uint16_t usual_port)
{
    AUTO(str_free) char *name = str_format(strchr(host->text, ':') ? "[%s]" : "%s", host->text);

    return port == usual_port ? TAKE(name) : str_format("%s:%u", name, port);
}

/* The error page of some versions of Squid quotes the request, password and all (CVE-2025-62168). */
bool is_proxy_error(const struct http1_response *response)
{
    struct slice fields = response->fields, name, value;

    while (http1_next_field(&fields, &name, &value))
        if (slice_is_nocase(name, "x-squid-error"))
            return true;
    return response->status == 407;
}

void explain_proxy_status(unsigned status, struct explanation *why)
{
    snprintf(why->reason, sizeof why->reason, "the parent proxy answered %u", status);
    if (status == 407)
        snprintf(why->remedy, sizeof why->remedy,
                 "give it a login that it accepts, as in http://USER:PASSWORD@HOST:PORT");
}

static void judge_proxy_answer(struct dial *dial)
{
    struct http1_response response;
    struct explanation why = { .allowed = true };
    enum http1_status status;

    while ((status = http1_read_response(buf_slice(&dial->proxy_answer), &response)) == HTTP1_DONE &&
           response.status < 200)
        buf_consume(&dial->proxy_answer, response.len);
    if (status == HTTP1_MORE)
        return;
    if (status != HTTP1_DONE) {
        fail(dial, "the parent proxy did not answer in HTTP");
    } else if (response.status >= 300) {
        explain_proxy_status(response.status, &why);
        give_up(dial, &why);
    } else {
        buf_consume(&dial->proxy_answer, response.len);
        dial->result.early = buf_slice(&dial->proxy_answer);
        succeed(dial);
    }
}

static void on_proxy_answer(int fd, short what, void *context)
{
    struct dial *dial = context;
    uint8_t bytes[4 * KIB];
    ssize_t got = recv(fd, bytes, sizeof bytes, 0);

    if (got > 0 && buf_add(&dial->proxy_answer, (struct slice){ bytes, (size_t)got }))
        judge_proxy_answer(dial);
    else if (got > 0)
        fail(dial, "the parent proxy's answer is too long");
    else if (got == 0 || errno != EAGAIN || what & EV_TIMEOUT)
        fail(dial, "the parent proxy did not answer");
}

static void ask_for_tunnel(struct dial *dial)
{
    AUTO(str_free) char *login = proxy_authorization(dial->result.proxy);
    AUTO(str_free) char *authority = authority_format(dial->target.host, dial->target.port, 0);
    AUTO(str_free)
    char *request = str_format("CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", authority, authority, login);

    /* A new socket has room for all of it. */
    if (send(dial->result.fd, request, strlen(request), MSG_NOSIGNAL) != (ssize_t)strlen(request)) {
        fail(dial, "the parent proxy closed the connection");
        return;
    }
    event_drop(&dial->event);
    dial->event =
        event_make(dial->gateway->events, dial->result.fd, EV_READ | EV_PERSIST, on_proxy_answer, dial);
    event_wait_ms(dial->event, PROXY_WAIT_MS);
}

static void on_race_end(void *context, const struct runner *winner, int error)
{
    struct dial *dial = context;
    const struct proxy *proxy = dial->result.proxy;

    dial->race = NULL;
    if (!winner && proxy) {
        fail(dial, "the parent proxy %s:%u: %s", proxy->host.text, proxy->port, strerror(error));
        return;
    }
    if (!winner) {
        fail(dial, "%s", strerror(error));
        return;
    }
    dial->result.fd = winner->fd;
    dial->result.error = error;
    dial->result.address = winner->address;
    if (proxy && !dial->target.sends_requests)
        ask_for_tunnel(dial);
    else
        succeed(dial);
}

static void start_race(struct dial *dial, const struct runner *runners, size_t count, uint16_t port)
{
    bool speaks_first = dial->target.speaks_first && !dial->result.proxy;

    dial->race = race_start(dial->gateway->events, runners, count, port, speaks_first, on_race_end, dial);
}

/* IPv6 and IPv4 take turns, so that a family that is broken costs one head start. */
static void race_addresses(struct dial *dial, const addresses *list, uint16_t port)
{
    struct runner runners[RACE_MAX];
    size_t next[2] = { 0 }, count = 0;

    for (bool ipv4 = false; count < list->len && count < RACE_MAX; ipv4 = !ipv4) {
        while (next[ipv4] < list->len && address_is_ipv4(&list->items[next[ipv4]]) != ipv4)
            next[ipv4]++;
        if (next[ipv4] < list->len)
            runners[count++] = (struct runner){ list->items[next[ipv4]++], -1 };
    }
    start_race(dial, runners, count, port);
}

/* The user chose the proxy, so its addresses need no guard. */
static void on_proxy_resolved(void *context, const addresses *found, const char *problem)
{
    struct dial *dial = context;

    if (found->len == 0)
        fail(dial, "the parent proxy %s does not resolve: %s", dial->result.proxy->host.text, problem);
    else
        race_addresses(dial, found, dial->result.proxy->port);
}

static void go_by_proxy(struct dial *dial, const struct proxy *proxy)
{
    dial->result.proxy = proxy;
    dial->question = (struct question){ on_proxy_resolved, dial };
    resolver_ask(dial->gateway->searching_resolver, &proxy->host, &dial->question);
}

static void on_unresolved(struct dial *dial, const char *problem)
{
    const struct proxy_settings *proxies = &dial->gateway->proxies;
    const struct proxy *proxy = proxy_choose(proxies, dial->target.host, dial->target.port, NULL);
    struct explanation why = { .allowed = true };

    if (proxy && proxies->named) {
        dial->result.unchecked = true;
        go_by_proxy(dial, proxy);
        return;
    }
    snprintf(why.reason, sizeof why.reason, "it does not resolve on this machine: %s", problem);
    if (proxy)
        snprintf(why.remedy, sizeof why.remedy,
                 "to leave the name to the parent proxy unchecked, add --upstream-proxy URL");
    give_up(dial, &why);
}

static bool list_own_addresses(struct gateway *gateway)
{
    struct ifaddrs *list;
    struct address address;

    if (clock_now_ms() < gateway->own_expiry_ms)
        return true;
    if (getifaddrs(&list) < 0)
        return false;
    gateway->own.len = 0;
    for (const struct ifaddrs *item = list; item; item = item->ifa_next)
        if (address_from_socket(item->ifa_addr, &address))
            VEC_PUSH(&gateway->own, address);
    freeifaddrs(list);
    gateway->own_expiry_ms = clock_now_ms() + OWN_ADDRESSES_FRESH_MS;
    return true;
}

/* A DNS64 resolver repeats each IPv4 address behind the prefix of its NAT64, which may look public. */
static bool may_dial(const struct dial *dial, const addresses *found, const struct address *address,
                     struct explanation *why)
{
    const struct gateway *gateway = dial->gateway;
    const struct target *target = &dial->target;

    VEC_EACH (other, found)
        if ((other == address || address_translates(address, other)) &&
            !network_decide_address(&gateway->policy, target->host, target->port, other, &gateway->own, why))
            return false;
    return true;
}

static void on_resolved(void *context, const addresses *found, const char *problem)
{
    struct dial *dial = context;
    struct gateway *gateway = dial->gateway;
    const struct target *target = &dial->target;
    const struct proxy *proxy = NULL;
    struct explanation why, refusal = { .allowed = true };
    addresses direct = { 0 };

    if (found->len == 0) {
        on_unresolved(dial, problem);
        return;
    }
    if (!list_own_addresses(gateway)) {
        fail(dial, "this machine's own addresses cannot be listed: %s", strerror(errno));
        return;
    }
    VEC_EACH (address, found) {
        if (!may_dial(dial, found, address, &why))
            refusal = refusal.allowed ? why : refusal;
        else if (!(proxy = proxy_choose(&gateway->proxies, target->host, target->port, address)))
            VEC_PUSH(&direct, *address);
    }
    /* A proxy resolves the name again and may pick any address, so there one refusal is enough. */
    if (direct.len > 0)
        race_addresses(dial, &direct, target->port);
    else if (proxy && refusal.allowed)
        go_by_proxy(dial, proxy);
    else
        give_up(dial, &refusal);
    free(direct.items);
}

/* A search domain turns a name into one that no rule has judged, so a wildcard does not earn that. */
static void resolve_target(struct dial *dial)
{
    struct gateway *gateway = dial->gateway;
    const struct target *target = &dial->target;
    bool listed =
        !gateway->policy.never_searches && network_lists_name(&gateway->policy, target->host, target->port);
    bool proxy_can_resolve =
        gateway->proxies.named && proxy_choose(&gateway->proxies, target->host, target->port, NULL);

    dial->question = (struct question){ on_resolved, dial, .impatient = proxy_can_resolve };
    resolver_ask(listed ? gateway->searching_resolver : gateway->resolver, target->host, &dial->question);
}

static void on_answer(void *context, const struct explanation *refusal)
{
    if (refusal)
        give_up(context, refusal);
    else
        resolve_target(context);
}

static void race_loopback(void *context, const int *fds, size_t count)
{
    struct dial *dial = context;
    const struct address loopback[] = { address_from_ipv4(INADDR_LOOPBACK), { .bytes[15] = 1 } };
    struct runner runners[COUNT(loopback)];

    if (count == 0 || count > COUNT(loopback)) {
        fail(dial, "the sandbox lent no socket");
        return;
    }
    for (size_t i = 0; i < count; i++)
        runners[dial->target.ipv6_first ? count - 1 - i : i] = (struct runner){ loopback[i], fds[i] };
    start_race(dial, runners, count, dial->target.port);
}

static void begin(int fd, short what, void *context)
{
    struct dial *dial = context;

    (void)fd, (void)what;
    switch (dial->target.kind) {
    case TARGET_REMOTE:
        dial->hold = (struct hold){ on_answer, dial };
        ask_permission(dial->gateway, dial->target.host, dial->target.port, &dial->hold);
        break;
    case TARGET_HOST_PORT:
        race_loopback(dial, (int[]){ -1, -1 }, 2);
        break;
    case TARGET_PUBLISHED:
        dial->loan = (struct loan){ race_loopback, dial };
        lender_ask(dial->gateway->lender, &dial->loan);
        break;
    }
}

struct dial *dial_start(struct gateway *gateway, const struct target *target, dial_callback *callback,
                        void *context)
{
    struct dial *dial = mem_alloc(sizeof *dial);

    *dial = (struct dial){ gateway, *target,         callback,
                           context, .result.fd = -1, .proxy_answer.limit = PROXY_ANSWER_MAX };
    if (target->kind == TARGET_REMOTE && network_names_machine(&gateway->policy, target->host))
        dial->target.kind = TARGET_HOST_PORT;
    dial->event = timer_make(gateway->events, begin, dial);
    event_active(dial->event, EV_TIMEOUT, 0);
    return dial;
}
