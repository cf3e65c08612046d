/*
 * allot-shim: the witness of one job at a time. It outlives the daemon, and sees to it that how the job ended
 * is either acknowledged by a daemon or written down.
 *
 *   allot-shim BASE [CGROUP]   serves at BASE.sock and records to BASE.exit, having first moved into CGROUP
 *   allot-shim --keep-scope    only sleeps, to keep a systemd scope alive
 */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/linger.h"
#include "base/socket.h"
#include "shim/watch.h"

#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#define RECORD_RETRY_USEC USEC_PER_SEC

struct shim {
    const char *base;
    struct launch_host host;
    int signal_fd;
    bool reported; /* to the present daemon, or to the disk if there is none */
    bool retiring; /* it was sent TERM, and takes no further job */
    bool done;
    struct watch watch;
};

static bool write_record(const struct shim *shim)
{
    auto_free char *path = must_format("%s" SHIM_RECORD_SUFFIX, shim->base);
    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    auto_close int dir_fd = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    /* A state directory that has been deleted will never have a daemon again. */
    if (dir_fd < 0 && errno == ENOENT)
        return true;
    return fd >= 0 && fd_write_all(fd, &shim->watch.report, sizeof shim->watch.report) == 0 &&
           fsync(fd) == 0 && fsync(dir_fd) == 0;
}

static void deliver_report(struct shim *shim)
{
    shim->reported = true;
    shim->watch.report.reusable &= !shim->retiring;
    if (shim->host.daemon_fd >= 0) {
        socket_send(shim->host.daemon_fd, &shim->watch.report, sizeof shim->watch.report, NULL, 0, 0);
    } else if (write_record(shim)) {
        watch_tell_client_of_end(&shim->watch);
        shim->done = true;
    } else {
        /* On a full disk we stay, until there is room or a daemon to tell. */
        shim->reported = false;
    }
}

static void read_order(struct shim *shim)
{
    struct shim_order order = {0};
    int received[SHIM_FDS], fds[SHIM_FDS];

    if (socket_receive(shim->host.daemon_fd, &order, sizeof order, received, SHIM_FDS, 0) <= 0) {
        close_fd(&shim->host.daemon_fd);
        shim->reported = false;
        shim->done = shim->watch.phase == WATCH_IDLE;
        watch_lose_daemon(&shim->watch);
        return;
    }

    for (int i = 0, next = 0; i < SHIM_FDS; i++) {
        fds[i] = order.fds_present >> i & 1 ? received[next++] : -1;
        /* To carry on without the cgroup would run the job unconfined. */
        if (order.fds_present >> i & 1 && fds[i] < 0)
            _exit(EXIT_FAILURE);
    }
    if (order.kind == SHIM_STORED && shim->watch.phase == WATCH_ENDED) {
        shim->done = !shim->watch.report.reusable;
        shim->reported = false;
        watch_reset(&shim->watch);
    } else {
        watch_obey(&shim->watch, &order, fds);
    }
    linger_close_fds(fds, SHIM_FDS);
}

static void wait_for_event(struct shim *shim, uint64_t deadline_usec)
{
    enum {
        DAEMON,
        SIGNALS,
        LIFELINE,
        CGROUP,
        SOURCES
    };
    /* The old daemon's last orders are read to their end before a new daemon is let in. */
    struct pollfd sources[SOURCES] = {
        [DAEMON] = {shim->host.daemon_fd >= 0 ? shim->host.daemon_fd : SHIM_LISTEN_FD, POLLIN},
        [SIGNALS] = {shim->signal_fd, POLLIN},
        [LIFELINE] = {watch_lifeline_to_poll(&shim->watch), POLLIN},
        [CGROUP] = {shim->watch.phase == WATCH_RUNNING ? shim->watch.events_fd : -1, POLLPRI},
    };
    struct signalfd_siginfo signal;

    if (poll(sources, SOURCES, poll_timeout(deadline_usec)) <= 0)
        return;
    if (sources[SIGNALS].revents && read(shim->signal_fd, &signal, sizeof signal) > 0)
        shim->retiring |= signal.ssi_signo == SIGTERM;
    if (sources[LIFELINE].revents)
        watch_read_lifeline(&shim->watch);
    if (sources[DAEMON].revents && shim->host.daemon_fd >= 0) {
        read_order(shim);
    } else if (sources[DAEMON].revents) {
        shim->host.daemon_fd = accept4(SHIM_LISTEN_FD, NULL, NULL, SOCK_CLOEXEC);
        shim->reported = false;
    }
}

/* posix_spawn leaves glibc's own signals ignored, which jobs would inherit, and sigaction refuses to touch
 * them. */
static void restore_reserved_signals(void)
{
    static const uint64_t default_action[8];

    for (int number = __SIGRTMIN; number < SIGRTMIN; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, (size_t)(_NSIG - 1) / 8);
}

int main(int argc, char **argv)
{
    if (argc < 2 || chdir("/") < 0) {
        fputs("allot-shim is started by allotd.\n", stderr);
        return EXIT_FAILURE;
    }
    while (strcmp(argv[1], "--keep-scope") == 0)
        pause();

    restore_reserved_signals();

    /* Only KILL ends a shim that has a job: at shutdown it must outlast the job to say how that ended. */
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    linger_init();
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTERM);

    auto_buffer struct buffer oom_score = {0};
    file_read(AT_FDCWD, OOM_SCORE_PATH, SIZE_MAX, &oom_score);
    char *failure = mmap(NULL, FAILURE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct shim shim = {argv[1],
                        {SHIM_DAEMON_FD, (int)strtol(buffer_text(&oom_score), NULL, 10), failure},
                        signalfd(-1, &signals, SFD_CLOEXEC)};
    if (shim.signal_fd < 0 || failure == MAP_FAILED || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        fcntl(SHIM_DAEMON_FD, F_SETFD, FD_CLOEXEC) < 0 || fcntl(SHIM_LISTEN_FD, F_SETFD, FD_CLOEXEC) < 0 ||
        (argc > 2 && file_printf(AT_FDCWD, argv[2], "0") < 0))
        return EXIT_FAILURE;
    watch_init(&shim.watch, &shim.host);

    while (!shim.done && !(shim.retiring && shim.watch.phase == WATCH_IDLE)) {
        uint64_t deadline_usec = watch_advance(&shim.watch);

        if (shim.watch.phase == WATCH_ENDED && !shim.reported)
            deliver_report(&shim);
        if (shim.watch.phase == WATCH_ENDED && !shim.reported)
            deadline_usec = steady_usec() + RECORD_RETRY_USEC;
        if (!shim.done)
            wait_for_event(&shim, deadline_usec);
    }

    auto_free char *socket_path = must_format("%s" SHIM_SOCKET_SUFFIX, shim.base);
    auto_free char *record_path = must_format("%s" SHIM_RECORD_SUFFIX, shim.base);
    /* A daemon that has removed the socket has no use for a record. */
    if (unlink(socket_path) < 0 && errno == ENOENT)
        unlink(record_path);
    return EXIT_SUCCESS;
}
