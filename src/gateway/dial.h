/* dial.h: getting the second socket of a connection. */
#pragma once

#include "format/http1.h"
#include "gateway/gateway.h"

enum target_kind {
    TARGET_REMOTE,    /* Resolved, guarded, and perhaps reached through a parent proxy. */
    TARGET_HOST_PORT, /* On the host's loopback. */
    TARGET_PUBLISHED, /* On the sandbox's loopback. */
};

struct target {
    enum target_kind kind;
    const struct host *host; /* Must outlive the dial. */
    uint16_t port;
    bool sends_requests; /* See struct stage. */
    bool speaks_first;   /* Bytes are waiting. See race_start(). */
    bool one_request; /* The client takes the gateway for a proxy, so its next could be for another host. */
    bool ipv6_first;  /* On a loopback: the family that the client chose. */
};

/* All of it is borrowed, but for the socket. */
struct dialled {
    int fd;    /* -1 when it failed or was refused. */
    int error; /* What has already become of the socket, or 0. */
    /* With no socket: the refusal, or with `allowed` set, the failure. */
    const struct explanation *why;
    struct address address;    /* Of the socket's peer. */
    const struct proxy *proxy; /* Or NULL. */
    bool unchecked;            /* Only the proxy could resolve the name, so no address was checked. */
    struct slice early;        /* The server's first bytes, when they came with the proxy's answer. */
};

typedef void dial_callback(void *context, const struct dialled *result);

/* Calls back once, never from here. The caller then frees the dial, and may do so sooner to give it up. */
struct dial *dial_start(struct gateway *gateway, const struct target *target, dial_callback *callback,
                        void *context);
void dial_free(struct dial **dial); /* Accepts NULL, and leaves NULL. */

/* As a URL or a Host field has them, with no port if it is the usual one. The caller frees it. */
char *authority_format(const struct host *host, uint16_t port, uint16_t usual_port);

/* Whether a parent proxy made this reply itself, and may have put its password in it. */
bool is_proxy_error(const struct http1_response *response);
/* Writes the reason and the remedy for a parent proxy's refusal. */
void explain_proxy_status(unsigned status, struct explanation *why);
