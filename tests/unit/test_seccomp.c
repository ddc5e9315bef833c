/* The filters are interpreted, so no refused call is really made. test_confine.c loads them for real. */
#include "confine/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cmocka.h>

#ifdef __x86_64__
#define NATIVE AUDIT_ARCH_X86_64
#else
#define NATIVE AUDIT_ARCH_AARCH64
#endif

#define ALLOWED SECCOMP_RET_ALLOW
#define REFUSED (SECCOMP_RET_ERRNO | EPERM)
#define ABSENT (SECCOMP_RET_ERRNO | ENOSYS)
#define PRETENDED SECCOMP_RET_ERRNO
#define HIGH_BIT ((uint64_t)1 << 32)
#define X32_BIT 0x40000000
#define FCHMODAT2 452
#define NUMBERS 1024 /* Well past the last system call. */

static const enum seccomp_profile profiles[] = {
    SECCOMP_PROFILE_SANDBOX,           SECCOMP_PROFILE_NESTED,  SECCOMP_PROFILE_NO_SETUID,
    SECCOMP_PROFILE_GATEWAY,           SECCOMP_PROFILE_GIT,     SECCOMP_PROFILE_GIT_ONLINE,
    SECCOMP_PROFILE_GIT_SESSION,       SECCOMP_PROFILE_METER,   SECCOMP_PROFILE_AS_ROOT,
    SECCOMP_PROFILE_AS_ROOT_NO_SETUID, SECCOMP_PROFILE_MONITOR, SECCOMP_PROFILE_MONITOR_NO_SETUID
};

static uint32_t judge(enum seccomp_profile profile, struct seccomp_data call)
{
    const struct sock_fprog *program = seccomp_program(profile);
    uint32_t value = 0;

    for (size_t at = 0; at < program->len; at++) {
        const struct sock_filter *step = &program->filter[at];

        switch (step->code) {
        case BPF_LD | BPF_W | BPF_ABS:
            memcpy(&value, (const char *)&call + step->k, sizeof value);
            break;
        case BPF_JMP | BPF_JA:
            at += step->k;
            break;
        case BPF_JMP | BPF_JEQ:
            at += value == step->k ? step->jt : step->jf;
            break;
        case BPF_JMP | BPF_JGE:
            at += value >= step->k ? step->jt : step->jf;
            break;
        case BPF_JMP | BPF_JSET:
            at += value & step->k ? step->jt : step->jf;
            break;
        case BPF_RET:
            return step->k;
        default:
            fail_msg("unknown instruction %#x", step->code);
        }
    }
    fail_msg("the filter ran past its end");
    return 0;
}

struct row {
    uint32_t verdict;
    const char *text;
    struct seccomp_data call;
};
#define ROW(verdict, number, ...)                                                                            \
    {                                                                                                        \
        verdict, #number "(" #__VA_ARGS__ ")",                                                               \
        {                                                                                                    \
            .nr = (number), .arch = NATIVE, .args = { __VA_ARGS__ }                                          \
        }                                                                                                    \
    }

static void check(enum seccomp_profile profile, const struct row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t verdict = judge(profile, rows[i].call);

        if (verdict != rows[i].verdict)
            fail_msg("profile %d, %s: %#x, not %#x", profile, rows[i].text, verdict, rows[i].verdict);
    }
}

static void every_sandbox_keeps_the_same_guards(void **state)
{
    static const struct row rows[] = {
        ROW(ALLOWED, SYS_read, 0),
        ROW(ALLOWED, SYS_execve, 0),
        ROW(ALLOWED, SYS_ptrace, 0),
        ROW(ALLOWED, SYS_seccomp, 0),
        ROW(ALLOWED, SYS_landlock_restrict_self, 0),
        ROW(ALLOWED, SYS_clone, SIGCHLD),
        ROW(ALLOWED, SYS_clone, CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | CLONE_FILES | CLONE_SETTLS),
        ROW(ALLOWED, SYS_unshare, CLONE_FILES | CLONE_FS),
        ROW(ALLOWED, SYS_ioctl, 0, TIOCGWINSZ),
        ROW(REFUSED, SYS_ioctl, 0, TIOCSTI),
        ROW(REFUSED, SYS_ioctl, 0, TIOCSTI | HIGH_BIT),
        ROW(REFUSED, SYS_ioctl, 0, TIOCLINUX),
        ROW(REFUSED, SYS_ioctl, 0, TIOCLINUX | HIGH_BIT),
        ROW(ALLOWED, SYS_socket, AF_UNIX),
        ROW(ALLOWED, SYS_socket, AF_INET),
        ROW(ALLOWED, SYS_socket, AF_INET6),
        ROW(ALLOWED, SYS_socket, AF_NETLINK),
        ROW(REFUSED, SYS_socket, AF_VSOCK),
        ROW(REFUSED, SYS_socket, AF_VSOCK | HIGH_BIT),
        ROW(REFUSED, SYS_socket, AF_PACKET),
        ROW(REFUSED, SYS_socket, AF_ALG),
        ROW(ALLOWED, SYS_socketpair, AF_UNIX),
        ROW(REFUSED, SYS_socketpair, AF_TIPC),
        ROW(REFUSED, SYS_bpf, 0),
        ROW(REFUSED, SYS_perf_event_open, 0),
        ROW(REFUSED, SYS_userfaultfd, 0),
        ROW(REFUSED, SYS_keyctl, 0),
        ROW(REFUSED, SYS_add_key, 0),
        ROW(REFUSED, SYS_request_key, 0),
        ROW(REFUSED, SYS_io_uring_setup, 0),
        ROW(REFUSED, SYS_io_uring_enter, 0),
        ROW(REFUSED, SYS_io_uring_register, 0),
        ROW(REFUSED, SYS_open_by_handle_at, 0),
        ROW(REFUSED, SYS_syslog, 0),
        ROW(REFUSED, SYS_finit_module, 0),
        ROW(ABSENT, SYS_nfsservctl, 0),
    };

    (void)state;
    check(SECCOMP_PROFILE_SANDBOX, rows, COUNT(rows));
    check(SECCOMP_PROFILE_NESTED, rows, COUNT(rows));
    check(SECCOMP_PROFILE_NO_SETUID, rows, COUNT(rows));
}

static void only_nested_allows_namespaces_and_mounts(void **state)
{
    static const struct row rows[] = {
        ROW(REFUSED, SYS_clone, CLONE_NEWUSER | SIGCHLD),
        ROW(REFUSED, SYS_clone, CLONE_NEWNS),
        ROW(REFUSED, SYS_clone, CLONE_NEWNET),
        ROW(REFUSED, SYS_unshare, CLONE_NEWUSER | HIGH_BIT),
        ROW(REFUSED, SYS_unshare, CLONE_NEWPID),
        ROW(REFUSED, SYS_unshare, CLONE_NEWIPC),
        ROW(REFUSED, SYS_unshare, CLONE_NEWUTS),
        ROW(REFUSED, SYS_unshare, CLONE_NEWCGROUP),
        ROW(REFUSED, SYS_unshare, CLONE_NEWTIME),
        ROW(ABSENT, SYS_clone3, 0),
        ROW(REFUSED, SYS_setns, 0),
        ROW(REFUSED, SYS_mount, 0),
        ROW(REFUSED, SYS_umount2, 0),
        ROW(REFUSED, SYS_open_tree, 0),
        ROW(REFUSED, SYS_move_mount, 0),
        ROW(REFUSED, SYS_fsopen, 0),
        ROW(REFUSED, SYS_mount_setattr, 0),
        ROW(REFUSED, SYS_pivot_root, 0),
        ROW(REFUSED, SYS_chroot, 0),
        ROW(REFUSED, SYS_sethostname, 0),
    };

    (void)state;
    check(SECCOMP_PROFILE_SANDBOX, rows, COUNT(rows));
    check(SECCOMP_PROFILE_NO_SETUID, rows, COUNT(rows));
    for (size_t i = 0; i < COUNT(rows); i++)
        check(SECCOMP_PROFILE_NESTED, &(struct row){ ALLOWED, rows[i].text, rows[i].call }, 1);
}

static void no_setuid_refuses_both_bits_wherever_a_mode_is_given(void **state)
{
    static const struct row rows[] = {
        ROW(REFUSED, SYS_fchmod, 3, 04755),
        ROW(REFUSED, SYS_fchmod, 3, 02755),
        ROW(ALLOWED, SYS_fchmod, 3, 01777),
        ROW(REFUSED, SYS_fchmodat, 3, 0, 04755),
        ROW(ALLOWED, SYS_fchmodat, 3, 06000, 0755),
        ROW(REFUSED, FCHMODAT2, 3, 0, 02755),
        ROW(REFUSED, SYS_mknodat, 3, 0, S_IFREG | 04755),
        ROW(ALLOWED, SYS_mknodat, 3, 0, S_IFIFO | 0644),
        ROW(REFUSED, SYS_openat, 3, 0, O_CREAT | O_WRONLY, 04755),
        ROW(REFUSED, SYS_openat, 3, 0, O_TMPFILE | O_WRONLY, 02755),
        ROW(ALLOWED, SYS_openat, 3, 0, O_CREAT | O_WRONLY, 0755),
        ROW(ALLOWED, SYS_openat, 3, 0, O_DIRECTORY, 07777),
        ROW(ABSENT, SYS_openat2, 0),
#ifdef __x86_64__
        ROW(REFUSED, SYS_chmod, 0, 04755),
        ROW(REFUSED, SYS_creat, 0, 04755),
        ROW(REFUSED, SYS_mknod, 0, S_IFREG | 02755),
        ROW(REFUSED, SYS_open, 0, O_CREAT, 04755),
        ROW(ALLOWED, SYS_open, 0, O_RDONLY, 04755),
#endif
    };

    (void)state;
    check(SECCOMP_PROFILE_NO_SETUID, rows, COUNT(rows));
    for (size_t i = 0; i < COUNT(rows); i++)
        check(SECCOMP_PROFILE_SANDBOX, &(struct row){ ALLOWED, rows[i].text, rows[i].call }, 1);
}

static void the_gateway_relays_but_neither_writes_files_nor_runs_programs(void **state)
{
    static const struct row rows[] = {
        ROW(ALLOWED, SYS_splice, 0),
        ROW(ALLOWED, SYS_socket, AF_INET6, SOCK_STREAM),
        ROW(REFUSED, SYS_socket, AF_UNIX, SOCK_STREAM),
        ROW(REFUSED, SYS_socket, AF_VSOCK, SOCK_STREAM),
        ROW(ALLOWED, SYS_openat, 3, 0, O_RDONLY | O_CLOEXEC),
        ROW(REFUSED, SYS_openat, 3, 0, O_WRONLY),
        ROW(REFUSED, SYS_openat, 3, 0, O_RDWR),
        ROW(REFUSED, SYS_openat, 3, 0, O_RDONLY | O_CREAT),
        ROW(REFUSED, SYS_openat, 3, 0, O_RDONLY | O_TRUNC),
        ROW(REFUSED, SYS_execve, 0),
        ROW(REFUSED, SYS_execveat, 0),
        ROW(REFUSED, SYS_clone, SIGCHLD),
        ROW(REFUSED, SYS_ioctl, 2, TIOCSTI),
        ROW(ALLOWED, SYS_ioctl, 3, SIOCGIFINDEX),
        ROW(ALLOWED, SYS_sched_getscheduler, 0),
        ROW(ALLOWED, SYS_sched_setscheduler, 0, SCHED_BATCH),
        ROW(ALLOWED, SYS_sched_setscheduler, 0, SCHED_NORMAL),
        ROW(ABSENT, SYS_sched_setscheduler, 0, SCHED_FIFO),
        ROW(ABSENT, SYS_sched_setscheduler, 1, SCHED_BATCH),
        ROW(ABSENT, SYS_openat2, 0),
        ROW(ABSENT, SYS_unlinkat, 0),
        ROW(ABSENT, SYS_ptrace, 0),
        ROW(ABSENT, SYS_kill, 0),
    };

    (void)state;
    check(SECCOMP_PROFILE_GATEWAY, rows, COUNT(rows));
}

static void git_stays_in_its_group_and_has_sockets_only_when_online(void **state)
{
    static const struct row always[] = {
        ROW(ALLOWED, SYS_execve, 0),
        ROW(ALLOWED, SYS_clone, SIGCHLD),
        ROW(REFUSED, SYS_clone, CLONE_NEWUSER),
        ROW(REFUSED, SYS_clone, CLONE_PARENT),
        ROW(REFUSED, SYS_setsid, 0),
        ROW(REFUSED, SYS_setpgid, 0),
        ROW(REFUSED, SYS_fchmodat, 0),
        ROW(REFUSED, SYS_listen, 0),
        ROW(REFUSED, SYS_socket, AF_VSOCK, SOCK_STREAM),
        ROW(REFUSED, SYS_ioctl, 2, TIOCSTI),
        ROW(ABSENT, SYS_unshare, 0),
        ROW(ABSENT, SYS_prctl, 0),
        ROW(ABSENT, SYS_ptrace, 0),
        ROW(ABSENT, SYS_keyctl, 0),
        ROW(ABSENT, SYS_symlinkat, 0),
        ROW(ABSENT, SYS_io_uring_setup, 0),
    };
    static const struct row online[] = {
        ROW(ALLOWED, SYS_socket, AF_INET, SOCK_STREAM),
        ROW(ALLOWED, SYS_socket, AF_UNIX, SOCK_STREAM),
        ROW(ALLOWED, SYS_socketpair, AF_UNIX),
        ROW(ALLOWED, SYS_connect, 0),
    };

    (void)state;
    check(SECCOMP_PROFILE_GIT, always, COUNT(always));
    check(SECCOMP_PROFILE_GIT_ONLINE, always, COUNT(always));
    check(SECCOMP_PROFILE_GIT_ONLINE, online, COUNT(online));
    for (size_t i = 0; i < COUNT(online); i++)
        check(SECCOMP_PROFILE_GIT, &(struct row){ REFUSED, online[i].text, online[i].call }, 1);
}

static void git_truncates_only_what_it_opens_for_writing(void **state)
{
    static const struct row rows[] = {
        ROW(ALLOWED, SYS_openat, 0, 0, O_RDONLY),
        ROW(ALLOWED, SYS_openat, 0, 0, O_WRONLY | O_CREAT | O_TRUNC),
        ROW(ALLOWED, SYS_openat, 0, 0, O_RDWR | O_TRUNC),
        ROW(REFUSED, SYS_openat, 0, 0, O_RDONLY | O_TRUNC),
        ROW(REFUSED, SYS_openat, 0, 0, O_ACCMODE | O_TRUNC),
        ROW(ABSENT, SYS_openat2, 0),
        ROW(REFUSED, SYS_truncate, 0),
#ifdef SYS_open
        ROW(ALLOWED, SYS_open, 0, O_WRONLY | O_TRUNC),
        ROW(REFUSED, SYS_open, 0, O_RDONLY | O_TRUNC),
        ROW(REFUSED, SYS_open, 0, O_ACCMODE | O_TRUNC),
#endif
    };

    (void)state;
    check(SECCOMP_PROFILE_GIT, rows, COUNT(rows));
    check(SECCOMP_PROFILE_GIT_ONLINE, rows, COUNT(rows));
    check(SECCOMP_PROFILE_GIT_SESSION, rows, COUNT(rows));
}

static void unknown_numbers_and_other_architectures_get_nowhere(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(profiles); i++) {
        assert_int_equal(judge(profiles[i], (struct seccomp_data){ -1, NATIVE }), ABSENT);
        for (int nr = 0; nr < NUMBERS; nr++) {
            assert_int_equal(judge(profiles[i], (struct seccomp_data){ nr + NUMBERS, NATIVE }), ABSENT);
            assert_int_equal(judge(profiles[i], (struct seccomp_data){ nr | X32_BIT, NATIVE }), ABSENT);
            assert_int_equal(judge(profiles[i], (struct seccomp_data){ nr, AUDIT_ARCH_I386 }),
                             SECCOMP_RET_KILL_PROCESS);
            assert_int_equal(judge(profiles[i], (struct seccomp_data){ nr, AUDIT_ARCH_ARM }),
                             SECCOMP_RET_KILL_PROCESS);
        }
    }
}

/* Start-up time grows with a filter's length. One comparison for each call would take over 300. */
static void the_filters_stay_short(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(profiles); i++)
        assert_in_range(seccomp_program(profiles[i])->len, 1,
                        profiles[i] == SECCOMP_PROFILE_GIT_SESSION ? 170 : 160);
}

static void root_inside_is_humoured_and_gains_only_chroot(void **state)
{
    static const struct row rows[] = {
        ROW(ALLOWED, SYS_fchown, 3, 0, UINT32_MAX),
        ROW(PRETENDED, SYS_fchown, 3, 0, 42),
        ROW(PRETENDED, SYS_fchownat, 3, 0, 7, 0),
        ROW(PRETENDED, SYS_setgroups, 1),
        ROW(PRETENDED, SYS_mknodat, 3, 0, S_IFBLK | 0600, 0x800),
        ROW(ALLOWED, SYS_mknodat, 3, 0, S_IFIFO | 0600, 0x800),
        ROW(ALLOWED, SYS_mknodat, 3, 0, S_IFCHR, 0),
        ROW(ALLOWED, SYS_chroot, 0),
        ROW(REFUSED, SYS_mount, 0),
        ROW(REFUSED, SYS_unshare, CLONE_NEWUSER),
    };
    static const struct row open[] = { ROW(ALLOWED, SYS_fchmod, 3, 02755) };
    static const struct row strict[] = { ROW(REFUSED, SYS_fchmod, 3, 02755),
                                         ROW(REFUSED, SYS_mknodat, 3, 0, S_IFREG | 04755, 0) };

    (void)state;
    check(SECCOMP_PROFILE_AS_ROOT, rows, COUNT(rows));
    check(SECCOMP_PROFILE_AS_ROOT, open, COUNT(open));
    check(SECCOMP_PROFILE_AS_ROOT_NO_SETUID, rows, COUNT(rows));
    check(SECCOMP_PROFILE_AS_ROOT_NO_SETUID, strict, COUNT(strict));
}

static void a_monitor_confines_itself_but_mounts_no_overlay(void **state)
{
    static const struct row rows[] = {
        ROW(ALLOWED, SYS_unshare, CLONE_NEWUSER | CLONE_NEWNS),
        ROW(ALLOWED, SYS_mount, 1, 2, 3, 4, 0),
        ROW(REFUSED, SYS_mount, 1, 2, 3, 4, 5),
        ROW(REFUSED, SYS_mount, 1, 2, 3, 4, HIGH_BIT),
        ROW(REFUSED, SYS_fsopen, 0),
        ROW(REFUSED, SYS_setns, 0),
        ROW(REFUSED, SYS_unshare, CLONE_NEWCGROUP),
        ROW(REFUSED, SYS_socket, AF_VSOCK),
        ROW(REFUSED, SYS_ioctl, 0, TIOCSTI),
        ROW(ABSENT, SYS_msgget, 0),
    };
    static const struct row strict[] = {
        ROW(REFUSED, SYS_fchmod, 0, 04755),
        ROW(REFUSED, SYS_fsetxattr, 0),
    };

    (void)state;
    check(SECCOMP_PROFILE_MONITOR, rows, COUNT(rows));
    check(SECCOMP_PROFILE_MONITOR_NO_SETUID, rows, COUNT(rows));
    check(SECCOMP_PROFILE_MONITOR_NO_SETUID, strict, COUNT(strict));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_sandbox_keeps_the_same_guards),
        cmocka_unit_test(root_inside_is_humoured_and_gains_only_chroot),
        cmocka_unit_test(only_nested_allows_namespaces_and_mounts),
        cmocka_unit_test(no_setuid_refuses_both_bits_wherever_a_mode_is_given),
        cmocka_unit_test(the_gateway_relays_but_neither_writes_files_nor_runs_programs),
        cmocka_unit_test(git_stays_in_its_group_and_has_sockets_only_when_online),
        cmocka_unit_test(a_monitor_confines_itself_but_mounts_no_overlay),
        cmocka_unit_test(git_truncates_only_what_it_opens_for_writing),
        cmocka_unit_test(unknown_numbers_and_other_architectures_get_nowhere),
        cmocka_unit_test(the_filters_stay_short),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
