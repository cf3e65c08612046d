#include "shim/launch.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "isolate/cgroup.h"
#include "model/credentials.h"
#include "shim/console.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/keyctl.h>
#include <linux/mempolicy.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* The message becomes the job's reason, which a foreground client prints. Any other job gets it in
 * its log. */
[[noreturn, gnu::format(printf, 3, 4)]] static void give_up(const struct launch *launch, int status,
                                                            const char *format, ...)
{
    auto_buffer struct buffer printable = {0};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(launch->host->failure, FAILURE_SIZE, format, arguments);
    va_end(arguments);
    text_append_printable(&printable, launch->host->failure);
    if (launch->fds[SHIM_FD_LIFELINE] < 0)
        dprintf(STDERR_FILENO, "allot: %s\n", buffer_text(&printable));
    _exit(status);
}

static void require(const struct launch *launch, bool succeeded, const char *action)
{
    if (!succeeded)
        give_up(launch, ALLOT_EXIT_FAILURE, "cannot %s: %s", action, strerror(errno));
}

static struct buffer read_launch(const struct launch *launch, size_t offset, size_t size)
{
    char *data = malloc(size + 1);

    require(launch, data && pread(launch->fds[SHIM_FD_LAUNCH], data, size, (off_t)offset) == (ssize_t)size,
            "read the job's command");
    return (struct buffer){data, size};
}

/* Returns their total size. */
static size_t read_parts(const struct launch *launch, struct buffer ret_parts[LAUNCH_PARTS])
{
    size_t total = 0;

    for (int i = 0; i < LAUNCH_PARTS; i++)
        total += launch->part_sizes[i];

    char *data = read_launch(launch, 0, total).data;
    for (int i = 0; i < LAUNCH_PARTS; i++) {
        ret_parts[i] = (struct buffer){data, launch->part_sizes[i]};
        data += launch->part_sizes[i];
    }
    return total;
}

static char **read_environment(const struct launch *launch, size_t offset)
{
    struct stat status;

    require(launch, fstat(launch->fds[SHIM_FD_LAUNCH], &status) == 0, "read the job's environment");
    struct buffer environment = read_launch(launch, offset, (size_t)status.st_size - offset);
    return strings_array(&environment);
}

static void take_standard_fds(const struct launch *launch)
{
    /* The shim's own standard input is /dev/null, and so are its outputs. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        int source =
            launch->stdio[fd] >= 0 || fd == STDIN_FILENO ? launch->stdio[fd] : launch->fds[SHIM_FD_LOG];
        require(launch, source < 0 || dup2(source, fd) == fd, "set up the job's input and output");
    }

    /* A group of its own in the shim's session is not orphaned, so Ctrl-Z can stop it. A job with a
     * console will make a session instead, which the leader of a group cannot. */
    require(launch, launch->has_console || setpgid(0, 0) == 0, "make a process group");
    if (launch->terminal)
        require(launch, tcsetpgrp(STDIN_FILENO, getpid()) == 0, "take the terminal");
}

static void join_cgroups(const struct launch *launch, bool born_inside)
{
    if (launch->fds[SHIM_FD_CGROUP] >= 0 && !born_inside)
        require(launch, file_printf(launch->fds[SHIM_FD_CGROUP], "cgroup.procs", "0") == 0,
                "join the job's cgroup");

    /* Moving only the calling thread, which is all there is, spares the kernel's global lock. */
    for (int i = SHIM_FD_MEMORY_TASKS; i <= SHIM_FD_CPU_TASKS; i++)
        require(launch, launch->fds[i] < 0 || write(launch->fds[i], "0", 1) == 1, "apply the job's limits");
}

static void apply_limits(const struct launch *launch, const struct credentials *credentials)
{
    for (int resource = 0; resource < CREDENTIALS_LIMITS; resource++) {
        struct rlimit wanted = {credentials->limits[resource].soft, credentials->limits[resource].hard}, ours;
        if (setrlimit(resource, &wanted) == 0)
            continue;

        /* We may lack the right to raise a limit. Less than the submitter had is safe; more never is. */
        getrlimit(resource, &ours);
        wanted = (struct rlimit){MIN(wanted.rlim_cur, ours.rlim_max), MIN(wanted.rlim_max, ours.rlim_max)};
        require(launch, setrlimit(resource, &wanted) == 0, "set the job's resource limits");
    }
    /* These too can fail only where they would have given more. */
    setpriority(PRIO_PROCESS, 0, credentials->nice);
    if (credentials->oom_score_adjustment != launch->host->oom_score_adjustment)
        file_printf(AT_FDCWD, OOM_SCORE_PATH, "%d", credentials->oom_score_adjustment);
    umask(credentials->umask);
}

static void drop_capabilities(const struct launch *launch, uint64_t bound)
{
    for (int capability = 0; capability < 64; capability++) {
        int is_held = bound >> capability & 1 ? 0 : prctl(PR_CAPBSET_READ, capability);
        if (is_held < 0)
            return;
        require(launch, !is_held || prctl(PR_CAPBSET_DROP, capability) == 0, "drop a capability");
    }
}

/* Inherited, the daemon's session keyring would be common to root and to every user's jobs. Made before the
 * change of user, the new one does not count against the user's small quota of keys. */
static void leave_daemons_keyring(const struct launch *launch)
{
    long joined = syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL);

    require(launch, joined >= 0 || errno == ENOSYS || errno == EPERM, "give the job its own keyring");
}

static void become_submitter(const struct launch *launch, const struct credentials *credentials)
{
    uid_t uid = credentials->uid, real, effective, saved;
    gid_t gid = credentials->gid;

    if (geteuid() == 0) {
        leave_daemons_keyring(launch);
        drop_capabilities(launch, credentials->capability_bound);
        require(launch, setgroups(credentials->n_groups, credentials->groups) == 0, "set the job's groups");
        require(launch, setresgid(gid, gid, gid) == 0 && setresuid(uid, uid, uid) == 0,
                "become the job's user");
        require(launch,
                getresgid(&real, &effective, &saved) == 0 && real == gid && effective == gid && saved == gid,
                "confirm the job's group");
        /* As a login does, so that the user's own keys are found. */
        syscall(SYS_keyctl, KEYCTL_LINK, KEY_SPEC_USER_KEYRING, KEY_SPEC_SESSION_KEYRING);
    }
    errno = EPERM;
    require(launch,
            getresuid(&real, &effective, &saved) == 0 && real == uid && effective == uid && saved == uid,
            "confirm the job's user");
    if (credentials->no_new_privileges)
        require(launch, prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "forbid new privileges");
}

static void redirect_output(const struct launch *launch, const char *path)
{
    int fd = open(
        path, O_WRONLY | O_CREAT | (launch->is_rerun ? 0 : O_TRUNC) | O_APPEND | O_NOCTTY | O_CLOEXEC, 0666);

    if (fd < 0 || dup2(fd, STDOUT_FILENO) < 0 || dup2(fd, STDERR_FILENO) < 0)
        give_up(launch, ALLOT_EXIT_FAILURE, "cannot write to %s: %s", path, strerror(errno));
}

static void unblock_signals(void)
{
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* This only makes the job quicker, so it runs anyway if the kernel refuses. */
static void apply_binding(const struct shim_binding *binding)
{
    if (CPU_COUNT(&binding->cpus) > 0)
        sched_setaffinity(0, sizeof binding->cpus, &binding->cpus);
    if (binding->preferred_nodes)
        syscall(SYS_set_mempolicy, MPOL_PREFERRED, &binding->preferred_nodes,
                8 * sizeof binding->preferred_nodes + 1);
}

static void wait_at_gate(const struct launch *launch, int gate_fd)
{
    struct shim_binding binding;

    /* A foreground client's signals are for the job, and wait for it. A background job may be here for days,
     * and a stray signal is better taken now, when it only has this process made again. */
    if (launch->fds[SHIM_FD_LIFELINE] < 0)
        unblock_signals();
    if (read(gate_fd, &binding, sizeof binding) != sizeof binding)
        _exit(EXIT_SUCCESS);
    apply_binding(&binding);
    unblock_signals();
}

[[noreturn]] static void become_job(const struct launch *launch, bool born_inside, int gate_fd,
                                    int console_fd)
{
    struct buffer parts[LAUNCH_PARTS];

    /* These would keep a dead shim looking alive. */
    close(launch->host->daemon_fd);
    close(SHIM_LISTEN_FD);
    take_standard_fds(launch);
    join_cgroups(launch, born_inside);

    size_t environment_offset = read_parts(launch, parts);
    char **argv = strings_array(&parts[LAUNCH_ARGV]);
    const struct credentials *credentials = (const void *)parts[LAUNCH_CREDENTIALS].data;
    apply_limits(launch, credentials);
    become_submitter(launch, credentials);

    /* With no cgroup, nothing could find the job once its shim is gone. Changing ids clears this, so it is
     * last. */
    if (launch->fds[SHIM_FD_CGROUP] < 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    wait_at_gate(launch, gate_fd);

    /* Before the output is opened, which through /proc could be this very file, and would empty it. */
    environ = read_environment(launch, environment_offset);

    /* Only from here on, as the submitter, is anything that the submitter chose opened or searched. Every
     * other descriptor of the shim's closes on exec. */
    if (chdir(parts[LAUNCH_DIRECTORY].data) < 0)
        give_up(launch, ALLOT_EXIT_FAILURE, "cannot enter %s: %s", parts[LAUNCH_DIRECTORY].data,
                strerror(errno));
    if (parts[LAUNCH_OUTPUT].size > 0)
        redirect_output(launch, parts[LAUNCH_OUTPUT].data);
    if (launch->has_console)
        require(launch, (errno = -console_start(console_fd)) == 0, "give the job a terminal");
    execvp(argv[0], argv);
    if (errno == ENOENT && !strchr(argv[0], '/'))
        give_up(launch, ALLOT_EXIT_NOT_FOUND, "%s: command not found", argv[0]);
    give_up(launch, errno == ENOENT ? ALLOT_EXIT_NOT_FOUND : ALLOT_EXIT_NOT_EXECUTABLE, "%s: %s", argv[0],
            strerror(errno));
}

pid_t launch_start(const struct launch *launch, int *ret_gate_fd, int *ret_console_fd)
{
    /* Root may take a terminal that it can only write to, and the job could then read it as /dev/tty. */
    if (launch->terminal && (fcntl(launch->stdio[STDIN_FILENO], F_GETFL) & O_ACCMODE) != O_RDWR)
        return -EACCES;
    /* With 0 this never takes a terminal that some session already has. */
    if (launch->terminal && ioctl(launch->stdio[STDIN_FILENO], TIOCSCTTY, 0) < 0)
        return -errno;

    int gate[2];
    if (pipe2(gate, O_CLOEXEC) < 0)
        return -errno;
    auto_close int child_end = gate[0], our_end = gate[1];

    int console[2] = {-1, -1};
    if (launch->has_console && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, console) < 0)
        return -errno;
    auto_close int childs_console_end = console[0], our_console_end = console[1];

    bool inside;
    pid_t pid = cgroup_fork(launch->fds[SHIM_FD_CGROUP], &inside);
    if (pid < 0)
        return -errno;
    if (pid == 0) {
        close_fd(&our_end);
        become_job(launch, inside, child_end, childs_console_end);
    }

    /* The child does this too; whichever is first, the group exists before a signal is sent to it. */
    if (!launch->has_console)
        setpgid(pid, pid);
    *ret_console_fd = take_fd(&our_console_end);
    *ret_gate_fd = take_fd(&our_end);
    return pid;
}
