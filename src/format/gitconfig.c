#include "format/gitconfig.h"

#include "base/text.h"
#include "format/textfile.h"

#include <stdlib.h>
#include <string.h>

/* Every key repeats its header, so these bound the memory that a small file can ask for. */
#define HEADER_MAX (2 * KIB) /* Above what cordon writes for the longest URL of a repository. */
#define KEY_BYTES_MAX (4 * GITCONFIG_MAX_BYTES)

/* To git, CRLF and the end of the file are both a line end. */
static uint8_t next(struct slice *in)
{
    uint8_t c;

    return textfile_take_line_end(in) || !slice_take_u8(in, &c) ? '\n' : c;
}

static uint8_t peek(struct slice in)
{
    return next(&in);
}

static bool is_space(uint8_t c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static bool is_name_byte(uint8_t c)
{
    return ascii_is_alnum(c) || c == '-';
}

static bool is_section_byte(uint8_t c)
{
    return is_name_byte(c) || c == '.';
}

static void add_lower(struct buf *out, struct slice text)
{
    for (size_t i = 0; i < text.len; i++)
        buf_add_byte(out, ascii_lower(text.ptr[i]));
}

static bool take_subsection(struct slice *in, struct buf *header)
{
    if (slice_take_while(in, is_space).len == 0 || next(in) != '"')
        return false;
    buf_add_byte(header, '.');
    for (uint8_t c; (c = next(in)) != '"'; buf_add_byte(header, c)) {
        if (c == '\\')
            c = next(in);
        if (c == '\n')
            return false;
    }
    return true;
}

/* What follows a [. */
static bool take_header(struct slice *in, struct buf *header)
{
    buf_clear(header);
    add_lower(header, slice_take_while(in, is_section_byte));
    if (header->len == 0 || header->ptr[0] == '.' || (peek(*in) != ']' && !take_subsection(in, header)))
        return false;
    return next(in) == ']' && buf_add_byte(header, '.');
}

/* What follows a backslash. */
static bool take_escape(struct slice *in, struct buf *value)
{
    static const char letters[] = "tbn\\\"", bytes[] = "\t\b\n\\\"";
    uint8_t c = next(in);
    const char *letter = memchr(letters, c, sizeof letters - 1);

    return c == '\n' || (letter && buf_add_byte(value, (uint8_t)bytes[letter - letters]));
}

/* Blanks inside a value stay as they are. Older versions of git turn each into a space. */
static bool take_value(struct slice *in, char **out)
{
    AUTO(buf_clear) struct buf value = { .limit = in->len };
    bool quoted = false;
    size_t kept = 0;

    for (uint8_t c; (c = peek(*in)) != '\n' && (quoted || (c != '#' && c != ';'));) {
        next(in);
        if (is_space(c) && !quoted) {
            if (value.len > 0)
                buf_add_byte(&value, c);
            continue;
        }
        if (c == '"')
            quoted = !quoted;
        else if (c != '\\')
            buf_add_byte(&value, c);
        else if (!take_escape(in, &value))
            return false;
        kept = value.len;
    }
    if (quoted)
        return false;
    *out = slice_dup((struct slice){ buf_slice(&value).ptr, kept });
    return true;
}

static bool take_entry(struct slice *in, struct slice header, struct gitconfig_entry *entry)
{
    AUTO(buf_clear) struct buf key = { .limit = header.len + in->len };

    buf_add(&key, header);
    add_lower(&key, slice_take_while(in, is_name_byte));
    textfile_take_blanks(in);
    if (peek(*in) != '\n' && (next(in) != '=' || !take_value(in, &entry->value)))
        return false;
    entry->key = str_dup(buf_str(&key));
    return true;
}

static bool take_entries(struct slice text, struct gitconfig *out)
{
    AUTO(buf_clear) struct buf header = { .limit = HEADER_MAX };
    struct slice in = text;
    size_t key_bytes = 0;

    slice_drop_prefix(&in, BYTE_ORDER_MARK);
    while (in.len > 0) {
        struct gitconfig_entry entry = { .start = text.len - in.len };
        uint8_t c = peek(in);

        if (c == '\n' || is_space(c)) {
            next(&in);
        } else if (c == '#' || c == ';') {
            while (next(&in) != '\n')
                continue;
        } else if (slice_drop_prefix(&in, "[")) {
            if (!take_header(&in, &header))
                return false;
        } else {
            key_bytes += header.len + sizeof entry;
            if (!ascii_is_letter(c) || header.len == 0 || key_bytes > KEY_BYTES_MAX ||
                !take_entry(&in, buf_slice(&header), &entry))
                return false;
            entry.end = text.len - in.len;
            VEC_PUSH(&out->entries, entry);
        }
    }
    return true;
}

bool gitconfig_parse(struct slice text, struct gitconfig *out)
{
    *out = (struct gitconfig){ 0 };
    if (!slice_has(text, '\0') && take_entries(text, out))
        return true;
    gitconfig_clear(out);
    return false;
}

void gitconfig_clear(struct gitconfig *config)
{
    VEC_EACH (entry, &config->entries) {
        free(entry->key);
        free(entry->value);
    }
    free(config->entries.items);
    *config = (struct gitconfig){ 0 };
}

const struct gitconfig_entry *gitconfig_find(const struct gitconfig *config, const char *key)
{
    for (size_t i = config->entries.len; i-- > 0;)
        if (str_eq(config->entries.items[i].key, key))
            return &config->entries.items[i];
    return NULL;
}

struct gitconfig_key gitconfig_split(const char *key)
{
    struct gitconfig_key parts = { .section = slice_of(key) };
    struct slice rest;

    if (!slice_cut(parts.section, '.', &parts.section, &rest))
        return parts;
    parts.name = slice_of(strrchr(key, '.') + 1);
    if (parts.name.len < rest.len)
        parts.subsection = (struct slice){ rest.ptr, rest.len - parts.name.len - 1 };
    return parts;
}

bool gitconfig_key_matches(const char *key, const char *pattern)
{
    if (key[0] != pattern[0])
        return false;

    struct gitconfig_key have = gitconfig_split(key), want = gitconfig_split(pattern);

    return slice_eq(have.section, want.section) && slice_eq(have.name, want.name) &&
           !have.subsection.ptr == !want.subsection.ptr;
}

static void add_quoted(struct buf *out, struct slice text)
{
    buf_add_byte(out, '"');
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.ptr[i];

        if (c == '"' || c == '\\' || c == '\n')
            buf_add_byte(out, '\\');
        buf_add_byte(out, c == '\n' ? 'n' : c);
    }
    buf_add_byte(out, '"');
}

void gitconfig_add(struct buf *out, const char *previous, const char *key, const char *value)
{
    struct gitconfig_key parts = gitconfig_split(key);
    size_t header_len = strlen(key) - parts.name.len;

    if (!previous || strncmp(previous, key, header_len) != 0 || strchr(previous + header_len, '.')) {
        buf_printf(out, "[%.*s", SLICE_ARG(parts.section));
        if (parts.subsection.ptr) {
            buf_add_byte(out, ' ');
            add_quoted(out, parts.subsection);
        }
        buf_add_str(out, "]\n");
    }
    buf_printf(out, "\t%.*s%s", SLICE_ARG(parts.name), value ? " = " : "");
    if (value && strpbrk(value, " \t\r\n\"\\#;"))
        add_quoted(out, slice_of(value));
    else if (value)
        buf_add_str(out, value);
    buf_add_byte(out, '\n');
}
