/* Which config changes stay, and the stored baseline. */
#include "sandbox/gitallow.h"
#include "sandbox/gitallow_keys.h"
#include "sandbox/gitbaseline.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define CORE "# mine\n[core]\n\tbare = false\n\thooksPath = /dev/null\n"
#define ORIGIN "[remote \"origin\"]\n\turl = ../upstream\n"
#define PUSHING "[remote]\n\tpushDefault = origin\n"
#define TRACKING "[branch \"x\"]\n\tmerge = refs/heads/x\n"

static void only_urls_of_servers_are_plain(void **state)
{
    static const char *const plain[] = {
        "https://example.com/a/b.git", "http://user:p%40ss@example.com:8080/a",
        "ssh://git@example.com:22/a",  "ssh://[2001:db8::1]/a",
        "git://example.com/a",         "git@example.com:a/b.git",
        "work:~/my project",
    };
    static const char *const other[] = {
        "",
        ".",
        "../a",
        "/srv/a",
        "a/b:c",
        "file:///srv/a",
        "ext::sh",
        "fd::3",
        "hg://host/a",
        "https::host",
        "HTTPS://host/",
        "https:///a",
        "-oX=y:a",
        "ssh://-o/a",
        "ssh://u@-o/a",
        "ssh://[-o]/a",
        "host:-a",
        "ssh://`id`/a",
        "ssh://%2do",
        "a b:c",
        "https://h/a\n",
        "https://h/\x1b",
        ":a",
    };

    (void)state;
    for (size_t i = 0; i < COUNT(plain); i++)
        if (!gitallow_is_plain_url(plain[i]))
            fail_msg("refused %s", plain[i]);
    for (size_t i = 0; i < COUNT(other); i++)
        if (gitallow_is_plain_url(other[i]))
            fail_msg("accepted %s", other[i]);
}

static void changes_are_judged(void **state)
{
    static const struct {
        const char *before, *after;
        const char *repaired, *rejected; /* NULL when accepted, and when no key is at fault. */
    } rows[] = {
        { "not a config", "not a config" },
        { CORE, CORE TRACKING },
        { CORE ORIGIN, CORE },
        { CORE ORIGIN PUSHING, CORE },
        { CORE ORIGIN PUSHING, CORE PUSHING, CORE ORIGIN PUSHING, "remote.origin.url" },
        { CORE ORIGIN PUSHING, CORE "[remote]\npushDefault = planted\n", CORE ORIGIN PUSHING,
          "remote.origin.url" },
        { CORE ORIGIN "pushurl = none\n" PUSHING, CORE PUSHING, CORE ORIGIN "pushurl = none\n" PUSHING,
          "remote.origin.pushurl" },
        { CORE, CORE "[remote \"a\tb\"]\nurl = host:a\n[branch \"x\"]\nremote = a\\tb\n", CORE,
          "branch.x.remote" },
        { CORE ORIGIN, CORE ORIGIN "[branch \"x\"]\nremote = origin\n" },
        { CORE ORIGIN, CORE "[remote \"renamed\"]\nurl = ../upstream\n[branch \"x\"]\nremote = renamed\n" },
        { CORE, CORE "[branch \"x\"]\nremote = .\ndescription = \"two\\nlines\"\n[user]\nname = A\n" },
        { CORE, "[CORE]\r\nBARE=false\r\nhookspath=\"/dev/null\" ; same\r\n" },
        { CORE, CORE "fsmonitor = x\n", CORE, "core.fsmonitor" },
        { CORE, CORE "hooksPath = x\n", CORE, "core.hookspath" },
        { CORE, "[core]\nbare = false\n", CORE, "core.hookspath" },
        { CORE, CORE "[user]name=A\n[include]path=x", CORE "\n\n[user]\n\tname = A\n", "include.path" },
        { CORE, CORE "[user \"x\"]\nname = A\n", CORE, "user.x.name" },
        { CORE, CORE "[branch \"\x1b\"]\nmerge = x\n", CORE, "branch.\x1b.merge" },
        { CORE, CORE "[branch \"x\"]\nremote = planted\n", CORE, "branch.x.remote" },
        { CORE, CORE ORIGIN "[branch \"x\"]\nremote = origin\n", CORE, "branch.x.remote" },
        { CORE ORIGIN, CORE ORIGIN "url = ./planted\n", CORE ORIGIN, "remote.origin.url" },
        { CORE ORIGIN, CORE ORIGIN "mirror\n", CORE ORIGIN, "remote.origin.mirror" },
        { CORE, CORE "[remote \"https://example.com/a\"]\npromisor = true\n" },
        { CORE, CORE "[remote \"a-b/c\"]\nurl = host:a\n[remote]\npushDefault = a-b/c\n" },
        { CORE, CORE "[remote \"--upload-pack=x\"]\nfetch = a\n", CORE, "remote.--upload-pack=x.fetch" },
        { CORE, CORE "[remote \"-x\"]\nurl = host:a\n[remote]\npushDefault = -x\n", CORE, "remote.-x.url" },
        { CORE, CORE "[remote \"helper::x\"]\npromisor = true\n", CORE, "remote.helper::x.promisor" },
        { CORE, CORE "[submodule \"s\"]\nupdate = !x\n", CORE, "submodule.s.update" },
        { "[user]\nname = A # me\n", "[user]\nname = B\n[alias]\nx = !y\n",
          "[user]\n# me\n\n\n[user]\n\tname = B\n", "alias.x" },
        { "[a]\nb = c\\", "[a]\nb = c\nd\n" TRACKING, "[a]\nb = c\\\n\n" TRACKING, "a.d" },
        { "[include]\npath = p\n" CORE, CORE "[include]\npath = p\n", "[include]\npath = p\n" CORE },
        { CORE, CORE "[broken\n", CORE },
        { "[broken\n", TRACKING, "[broken\n" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT(rows); i++) {
        AUTO(config_verdict_clear) struct config_verdict verdict = { 0 };

        gitallow_judge(slice_of(rows[i].before), slice_of(rows[i].after), &verdict);
        if (verdict.accepted != !rows[i].repaired || (verdict.rejected.len > 0) != !!rows[i].rejected)
            fail_msg("row %zu", i);
        if (rows[i].repaired)
            assert_string_equal(buf_str(&verdict.repaired), rows[i].repaired);
        if (rows[i].rejected)
            assert_true(strings_have(&verdict.rejected, rows[i].rejected));
    }
}

static void a_push_url_is_named_when_the_url_beside_it_comes_back(void **state)
{
    AUTO(config_verdict_clear) struct config_verdict verdict = { 0 };

    (void)state;
    gitallow_judge(slice_of(ORIGIN PUSHING), slice_of("[remote \"origin\"]\npushurl = host:a\n" PUSHING),
                   &verdict);
    assert_non_null(strstr(buf_str(&verdict.repaired), ORIGIN));
    assert_true(strings_have(&verdict.redirected, "remote.origin.pushurl"));
}

static void no_branch_outlasts_its_remote_past_the_limit_on_renames(void **state)
{
    AUTO(config_verdict_clear) struct config_verdict verdict = { 0 };
    AUTO(buf_clear) struct buf after = { .limit = 64 * KIB };

    (void)state;
    for (int i = 100; i < 200; i++)
        buf_printf(&after, "[remote \"r%d\"]\nurl = ../upstream\n[branch \"b%d\"]\nremote = r%d\n", i,
                   299 - i, i);
    gitallow_judge(slice_of(ORIGIN), buf_slice(&after), &verdict);
    assert_non_null(strstr(buf_str(&verdict.repaired), "[remote \"r100\"]"));
    assert_null(strstr(buf_str(&verdict.repaired), "r199"));
}

static void what_git_reads_by_accident_is_refused(void **state)
{
    AUTO(str_free) char *long_header = str_format("[a \"%3000s\"]\nb\n", "");
    const struct slice rows[] = {
        { (const uint8_t *)"[a]\nb = c\0d\n", 12 },
        slice_of("b = c\n"),
        slice_of("[ \"core\"]\nb\n"),
        slice_of(long_header),
    };
    struct gitconfig config;

    (void)state;
    for (size_t i = 0; i < COUNT(rows); i++)
        assert_false(gitconfig_parse(rows[i], &config));
}

static void a_baseline_is_read_back_only_when_whole(void **state)
{
    AUTO(baseline_clear) struct baseline first = { 0 };
    AUTO(baseline_clear) struct baseline second = { 0 };
    AUTO(buf_clear) struct buf text = { .limit = KIB };
    AUTO(buf_clear) struct buf again = { .limit = KIB };
    struct saved_folder folder = { str_dup("/a\nb/.git"), 7, UINT64_MAX, 02775, .fd = -1 };
    struct saved_tree tree = { str_dup("/a\nb"), str_dup(""), str_dup("") };

    (void)state;
    folder.files[GIT_FILE_CONFIG] = (struct saved_file){ SAVED_REGULAR, 0640, { .limit = KIB } };
    buf_add(&folder.files[GIT_FILE_CONFIG].bytes, (struct slice){ (const uint8_t *)"\0\nend\n", 6 });
    VEC_PUSH(&tree.tool_folders, str_dup(".vscode 9"));
    VEC_PUSH(&first.folders, folder);
    VEC_PUSH(&first.trees, tree);
    baseline_format(&first, &text);

    assert_true(baseline_parse(buf_slice(&text), &second));
    baseline_format(&second, &again);
    assert_true(slice_eq(buf_slice(&text), buf_slice(&again)));
    for (size_t len = 0; len < text.len; len++) {
        baseline_clear(&second);
        assert_false(baseline_parse((struct slice){ text.ptr, len }, &second));
    }
    baseline_clear(&second);
    assert_true(baseline_parse(slice_of("cordon git baseline 1\nend\n"), &second));
    assert_false(baseline_parse(slice_of("cordon git baseline 2\nend\n"), &second));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_urls_of_servers_are_plain),
        cmocka_unit_test(changes_are_judged),
        cmocka_unit_test(a_push_url_is_named_when_the_url_beside_it_comes_back),
        cmocka_unit_test(no_branch_outlasts_its_remote_past_the_limit_on_renames),
        cmocka_unit_test(what_git_reads_by_accident_is_refused),
        cmocka_unit_test(a_baseline_is_read_back_only_when_whole),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
