/* git_url.c: the URLs of git-fetch(1), held to an alphabet in which no part can pass for an option, for shell
 * text or for another line of a config file. */
#include "policy/git.h"

#include <stdlib.h>

#include "policy/placeholder.h"

#define URL_MAX 1024
#define USER_MAX 32 /* A longer one is a token. */

static const struct {
    const char *scheme;
    uint16_t port;
} transports[] = {
    [GIT_SSH] = { "ssh", 22 },
    [GIT_HTTPS] = { "https", PORT_HTTPS },
    [GIT_HTTP] = { "http", PORT_HTTP },
    [GIT_DAEMON] = { "git", GIT_GATE_PORT },
};

uint16_t git_default_port(enum git_transport transport)
{
    return transports[transport].port;
}

static bool is_spelt_with(struct slice text, const char *punctuation)
{
    for (size_t i = 0; i < text.len; i++)
        if (!ascii_is_alnum(text.ptr[i]) && !slice_has(slice_of(punctuation), text.ptr[i]))
            return false;
    return text.len > 0 && text.ptr[0] != '-';
}

static bool refuse_form(struct error *err)
{
    error_set(err, "that is not the URL of a repository on a server");
    return error_hint(err, "Write it as `git remote -v` shows it: https://HOST/PATH, USER@HOST:PATH, "
                           "ssh://USER@HOST[:PORT]/PATH or git://HOST/PATH.");
}

static bool parse_scheme(struct slice scheme, struct git_url *url, struct error *err)
{
    for (url->transport = 0; url->transport < COUNT(transports); url->transport++)
        if (slice_is_nocase(scheme, transports[url->transport].scheme))
            return true;
    url->transport = GIT_SSH;
    return slice_is(scheme, "git+ssh") || slice_is(scheme, "ssh+git") || refuse_form(err);
}

/* GitLab's tokens are shorter than USER_MAX. A name may start as a key does, but then has no capitals. */
static bool seems_token(struct slice user)
{
    bool has_capital = false;

    for (size_t i = 0; i < user.len; i++)
        has_capital = has_capital || ascii_lower(user.ptr[i]) != user.ptr[i];
    return user.len > USER_MAX || (has_capital && placeholder_is_vendor_key(user));
}

/* No message quotes it, since it may be a password. */
static bool parse_user(struct slice user, struct git_url *url, struct error *err)
{
    if (slice_has(user, ':') || seems_token(user)) {
        error_set(err, "the URL seems to hold a password or a token, which the sandbox would see");
        return error_hint(err, "Take it out, and name a variable that holds it: --git-token NAME, or "
                               "token = \"NAME\".");
    }
    if (url->transport == GIT_DAEMON)
        return error_set(err, "git:// has no users; leave out the part before the @");
    if (!is_spelt_with(user, "._-+"))
        return error_set(err, "the URL's user may hold only letters, digits and . _ - +");
    url->user = slice_dup(user);
    return true;
}

static bool parse_authority(struct slice authority, struct git_url *url, struct error *err)
{
    const uint8_t *at = memrchr(authority.ptr, '@', authority.len);
    struct slice user, host, port;

    if (at && slice_take(&authority, (size_t)(at - authority.ptr), &user) &&
        slice_drop_prefix(&authority, "@") && !parse_user(user, url, err))
        return false;
    url->port = git_default_port(url->transport);
    if (host_port_split(authority, &host, &port) && !port_parse(port, &url->port)) {
        error_set(err, "the URL's port is not a number from 1 to 65535");
        return error_hint(err, "After a scheme, a slash comes before the path: ssh://USER@HOST/PATH.");
    }
    if (!host_parse(host, &url->host) || url->host.text[0] == '-')
        return error_set(err, "\"%.*s\" is no host name or address", SLICE_ARG(host));
    return !str_eq(url->host.text, GIT_GATE_HOST) ||
           error_set(err, "%s is the gate itself; name the repository's real URL", GIT_GATE_HOST);
}

/* Git decodes %XX in an ssh:// or git:// URL, after which the alphabet would not hold. */
static bool parse_path(struct slice path, bool keeps_escapes, struct git_url *url, struct error *err)
{
    while (slice_drop_suffix(&path, "/"))
        continue;

    struct slice rest = path, part;

    slice_drop_prefix(&rest, "/");
    if (rest.len == 0)
        return error_set(err, "the URL names a host alone; add the repository's path");
    while (slice_next(&rest, '/', &part))
        if (!is_spelt_with(part, keeps_escapes ? "._-~+@=,%" : "._-~+@=,") || slice_is(part, ".") ||
            slice_is(part, ".."))
            return error_set(err, "each part of the URL's path must be made of letters, digits and . _ - ~ + "
                                  "@ = , and be a name: no wildcard, query, \"..\" or first hyphen");
    url->path = slice_dup(path);
    return git_url_stem(url).len > 0 || error_set(err, "the URL's path names no repository");
}

/* The colon that ends the host of [USER@]HOST:PATH, which may be an IPv6 address in brackets. */
static bool split_short_form(struct slice text, struct slice *authority, struct slice *path)
{
    bool in_brackets = false;

    for (size_t i = 0; i < text.len && text.ptr[i] != '/'; i++) {
        in_brackets = text.ptr[i] == '[' || (in_brackets && text.ptr[i] != ']');
        if (text.ptr[i] == ':' && !in_brackets) {
            *authority = (struct slice){ text.ptr, i };
            *path = (struct slice){ text.ptr + i + 1, text.len - i - 1 };
            return true;
        }
    }
    return false;
}

static char *format(const struct git_url *url, bool short_form)
{
    bool brackets = strchr(url->host.text, ':');
    AUTO(str_free)
    char *authority = str_format("%s%s%s%s%s", url->user ? url->user : "", url->user ? "@" : "",
                                 brackets ? "[" : "", url->host.text, brackets ? "]" : "");

    if (short_form)
        return str_format("%s:%s", authority, url->path);
    if (url->port == git_default_port(url->transport))
        return str_format("%s://%s%s", transports[url->transport].scheme, authority, url->path);
    return str_format("%s://%s:%u%s", transports[url->transport].scheme, authority, url->port, url->path);
}

bool git_url_parse(struct slice text, struct git_url *out, struct error *err)
{
    AUTO(git_url_clear) struct git_url url = { GIT_SSH };
    struct slice authority, path, rest;

    if (text.len > URL_MAX)
        return error_set(err, "the URL is longer than %d bytes", URL_MAX);
    if (!split_short_form(slice_trim(text), &authority, &path) || slice_drop_prefix(&path, ":"))
        return refuse_form(err);

    bool short_form = !slice_drop_prefix(&path, "//");

    if (!short_form) {
        if (!parse_scheme(authority, &url, err))
            return false;
        authority = path;
        slice_cut(path, '/', &authority, &rest);
        path = (struct slice){ path.ptr + authority.len, path.len - authority.len };
    }
    if (!parse_authority(authority, &url, err) ||
        !parse_path(path, short_form || git_url_is_web(&url), &url, err))
        return false;
    url.text = format(&url, short_form);
    if (strlen(url.text) > URL_MAX) /* This is what the helpers are sent, and read again. */
        return error_set(err, "the URL is longer than %d bytes once its host is written in full", URL_MAX);
    *out = url;
    url = (struct git_url){ 0 };
    return true;
}

void git_url_clear(struct git_url *url)
{
    str_free(&url->user);
    str_free(&url->path);
    str_free(&url->text);
}

bool git_url_is_web(const struct git_url *url)
{
    return url->transport == GIT_HTTPS || url->transport == GIT_HTTP;
}

struct slice git_url_stem(const struct git_url *url)
{
    struct slice stem = slice_of(url->path);

    slice_drop_prefix(&stem, "/");
    slice_drop_suffix(&stem, ".git");
    slice_drop_suffix(&stem, "/");
    return stem;
}
