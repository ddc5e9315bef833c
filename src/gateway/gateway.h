/* gateway.h: the state that the parts of the gateway share.
 *
 * The gateway is the sandbox's only way out. It has one thread and one event loop, and all that it reads from
 * a sandbox or a server is hostile: bad bytes end one connection, and whatever they can make grow has a cap.
 *
 *     serve       takes the settings and the sockets, goes through `lockdown`, and runs the loop
 *     nameserver  answers DNS with the stand-in addresses of `names`
 *     watcher     logs and refuses the packets that no listener takes
 *     listener    accepts, and decides what a connection is for
 *     connection  joins two sockets with two `flow`s, under a `stage` that judges the bytes
 *     bulk        changes how the gateway is scheduled while those are many
 *     ask         holds a dial to an unlisted host until the user answers
 *     dial        finds the second socket, through `resolver`, the address guard, `race` and `lender`
 *
 * A connection that is to be looked into goes from the listener to the `interceptor`, and one to the git
 * gate is handed to that process unread. */
#pragma once

#include "audit/denials.h"
#include "gateway/bulk.h"
#include "gateway/flow.h"
#include "gateway/names.h"
#include "policy/proxy.h"

#include <event2/event.h>
#include <sys/queue.h>

struct gateway {
    struct network_policy policy;
    struct proxy_settings proxies;
    struct audit_log log;
    struct denials *denials;
    struct event_base *events;

    struct names names;
    struct resolver *resolver, *searching_resolver;
    struct lender *lender;
    struct pipe_pool pipes;
    struct bulk bulk;
    VEC(struct listener *) listeners;
    const struct interceptor *interceptor; /* NULL unless the policy intercepts. */
    struct engine *engine;                 /* The interceptor's own state. */
    struct ask *ask;                       /* NULL without --ask. */
    int gate_fd;                           /* -1 unless a repository is gated. */

    addresses own; /* This machine's, as last listed. */
    int64_t own_expiry_ms;

    LIST_HEAD(, connection) connections;
    size_t clients, clients_max; /* Connections, and DNS over TCP. */
    size_t sending;              /* Connections on which the sandbox has not finished. */
    size_t held_bytes;           /* In the buffers of the connections that hold many. */
};
