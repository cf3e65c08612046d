/*
 * kill-at-call N PID: kills a process just before the Nth of its system calls that can change something
 * outside it. Prints "attached" once it is counting, and "killed" with the call's number if it gets that far.
 * TERM lets the process go unharmed.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define SYSCALL_STOP (SIGTRAP | 0x80)

/* Closing is left out, since death closes everything too. */
static const long changing_calls[] = {
    SYS_write,   SYS_writev,   SYS_pwrite64,  SYS_pwritev,   SYS_sendto,
    SYS_sendmsg, SYS_sendmmsg, SYS_fsync,     SYS_fdatasync, SYS_sync_file_range,
    SYS_mkdirat, SYS_unlinkat, SYS_renameat2, SYS_linkat,    SYS_ftruncate,
    SYS_bind,    SYS_listen,   SYS_connect,   SYS_accept4,   SYS_fallocate,
    SYS_clone,   SYS_clone3,   SYS_bpf,       SYS_kill,      SYS_pidfd_send_signal,
    SYS_fchown,  SYS_fchmodat, SYS_msync,
#ifdef SYS_mkdir
    SYS_mkdir,   SYS_rmdir,    SYS_unlink,    SYS_rename,    SYS_renameat,
    SYS_vfork,
#endif
};

static bool is_step(const struct __ptrace_syscall_info *call)
{
    if (call->entry.nr == SYS_openat)
        return call->entry.args[2] & (O_CREAT | O_TRUNC);
    for (size_t i = 0; i < sizeof changing_calls / sizeof *changing_calls; i++)
        if ((long)call->entry.nr == changing_calls[i])
            return true;
    return false;
}

/* One commit is many writes to one file. A kill after the first tears it as well as any later one would. */
static bool only_continues_a_write(const struct __ptrace_syscall_info *call)
{
    static long last_fd = -1;
    static unsigned repeats;
    long fd = call->entry.nr == SYS_pwrite64 ? (long)call->entry.args[0] : -1;

    repeats = fd >= 0 && fd == last_fd ? repeats + 1 : 0;
    last_fd = fd;
    return repeats > 1;
}

static int kill_and_tell(pid_t pid, const struct __ptrace_syscall_info *call)
{
    sigset_t all;

    /* What is printed must be true even if TERM comes now. */
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    kill(pid, SIGKILL);
    printf("killed before system call %ld\n", (long)call->entry.nr);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("Usage: kill-at-call N PID\n", stderr);
        return EXIT_FAILURE;
    }

    long steps_left = strtol(argv[1], NULL, 10);
    pid_t pid = (pid_t)strtol(argv[2], NULL, 10);
    int status;

    if (ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACESYSGOOD) < 0 || ptrace(PTRACE_INTERRUPT, pid, 0, 0) < 0 ||
        waitpid(pid, &status, __WALL) < 0) {
        perror("kill-at-call: cannot attach");
        return EXIT_FAILURE;
    }
    setlinebuf(stdout);
    puts("attached");

    while (WIFSTOPPED(status)) {
        struct __ptrace_syscall_info call = {0};
        bool is_signal = WSTOPSIG(status) != SYSCALL_STOP && status >> 16 == 0;

        if (ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof call, &call) > 0 &&
            call.op == PTRACE_SYSCALL_INFO_ENTRY && is_step(&call) && !only_continues_a_write(&call) &&
            --steps_left == 0)
            return kill_and_tell(pid, &call);
        if (ptrace(PTRACE_SYSCALL, pid, 0, is_signal ? WSTOPSIG(status) : 0) < 0 ||
            waitpid(pid, &status, __WALL) < 0)
            break;
    }
    puts("it ended by itself");
    return EXIT_FAILURE;
}
