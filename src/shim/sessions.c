#include "shim/sessions.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/units.h"
#include "isolate/cgroup.h"
#include "protocol/lifeline.h"
#include "shim/watch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

/* From the shim to a witness, each with the job's enum shim_ending as its value. */
#define SIGNAL_TO_TERMINATE SIGUSR1
#define SIGNAL_TO_KILL SIGUSR2

/* With the shim's pid, since a shim that adopts the job finds the cgroups of the one before. */
static struct short_text cgroup_name(uint32_t serial)
{
    struct short_text name;

    snprintf(name.text, sizeof name.text, "exec-%d-%" PRIu32, getpid(), serial);
    return name;
}

static void refuse(int lifeline_fd, int errnum)
{
    struct lifeline_message message = {LIFELINE_REFUSED};

    snprintf(message.reason, sizeof message.reason, "cannot start the command: %s", strerror(errnum));
    lifeline_tell(lifeline_fd, message);
}

static void tell_of_end(const struct watch *watch)
{
    const struct shim_report *report = &watch->report;
    struct lifeline_message message = watch_describe_end(watch);

    if (report->ending == ENDING_NOT_STARTED)
        message.kind = LIFELINE_REFUSED;
    if (report->ending == ENDING_CANCELLED || report->ending == ENDING_TIME_LIMIT)
        snprintf(message.reason, sizeof message.reason, "ended because the job %s",
                 report->ending == ENDING_CANCELLED ? "is ending" : "reached its time limit");
    lifeline_tell(watch->launch.fds[SHIM_FD_LIFELINE], message);
}

static void obey_signal(struct watch *watch, int signal_fd)
{
    struct signalfd_siginfo info;

    if (read(signal_fd, &info, sizeof info) != sizeof info || info.ssi_signo == SIGCHLD)
        return;
    /* The job's shim says when the grace is over. */
    watch_stop(watch, info.ssi_int == ENDING_TIME_LIMIT ? ENDING_TIME_LIMIT : ENDING_CANCELLED,
               info.ssi_signo == SIGNAL_TO_KILL ? 0 : DURATION_MAX_USEC);
}

static void follow(struct watch *watch, int signal_fd)
{
    for (uint64_t deadline_usec = watch_advance(watch); watch->phase != WATCH_ENDED;
         deadline_usec = watch_advance(watch)) {
        struct pollfd sources[] = {{signal_fd, POLLIN}, {watch_lifeline_to_poll(watch), POLLIN}};

        poll(sources, ELEMENTS(sources), poll_timeout(deadline_usec));
        if (sources[0].revents)
            obey_signal(watch, signal_fd);
        else if (sources[1].revents)
            watch_read_lifeline(watch);
    }
}

[[noreturn]] static void become_witness(struct watch *job, pid_t shim, struct shim_order order,
                                        int fds[SHIM_FDS])
{
    struct launch_host host = *job->launch.host;
    struct watch watch;
    sigset_t signals;

    /* These would keep a dead shim looking alive. The listener's number stays taken, as a launch expects. */
    close_fd(&host.daemon_fd);
    dup3(STDIN_FILENO, SHIM_LISTEN_FD, O_CLOEXEC);
    watch_close(job);

    /* With no cgroup, nothing could find the command once the job's shim is gone. */
    if (fds[SHIM_FD_CGROUP] < 0 && (prctl(PR_SET_PDEATHSIG, SIGNAL_TO_KILL) < 0 || getppid() != shim))
        _exit(EXIT_FAILURE);

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGNAL_TO_TERMINATE);
    sigaddset(&signals, SIGNAL_TO_KILL);
    int signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    host.failure = mmap(NULL, FAILURE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (signal_fd < 0 || host.failure == MAP_FAILED || setsid() < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0) {
        refuse(fds[SHIM_FD_LIFELINE], errno);
        _exit(EXIT_FAILURE);
    }

    watch_init(&watch, &host);
    order.kind = SHIM_PREPARE;
    watch_obey(&watch, &order, fds);
    order.kind = SHIM_GO;
    order.binding = job->binding;
    watch_obey(&watch, &order, fds);
    follow(&watch, signal_fd);
    tell_of_end(&watch);
    _exit(EXIT_SUCCESS);
}

static int fork_witness(struct watch *job, const struct shim_order *order, int fds[SHIM_FDS],
                        const char *name)
{
    int job_fd = job->launch.fds[SHIM_FD_CGROUP];
    pid_t shim = getpid();

    /* Made by the shim, while the job is known to be running. Should the shim then be killed, the daemon
     * removes it before the devices pass on, and nothing can be born in a cgroup that has been removed. */
    if (job_fd >= 0 && (mkdirat(job_fd, name, 0755) < 0 ||
                        (fds[SHIM_FD_CGROUP] = openat(job_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0))
        return -errno;

    pid_t pid = fork();
    if (pid == 0)
        become_witness(job, shim, *order, fds);
    return pid < 0 ? -errno : pid;
}

static void remove_cgroup(const struct watch *job, uint32_t serial)
{
    int job_fd = job->launch.fds[SHIM_FD_CGROUP];
    struct short_text name = cgroup_name(serial);

    /* A witness that was killed leaves processes. Their cgroup then goes with the job's. */
    if (job_fd >= 0 && cgroup_remove(job_fd, name.text) == -EBUSY) {
        auto_close int fd = openat(job_fd, name.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        cgroup_signal(fd, SIGKILL);
    }
}

void sessions_start(struct watch *job, const struct shim_order *order, int fds[SHIM_FDS])
{
    struct sessions *sessions = &job->sessions;
    bool is_running = job->phase == WATCH_RUNNING && job->may_start && !job->report.ending;

    if (!is_running || sessions->count == SESSIONS_MAX) {
        struct lifeline_message message = {LIFELINE_REFUSED};

        snprintf(message.reason, sizeof message.reason,
                 is_running ? "job %" PRIu64 " has reached the limit of %d commands at once"
                            : "job %" PRIu64 " is ending",
                 order->job_id, SESSIONS_MAX);
        lifeline_tell(fds[SHIM_FD_LIFELINE], message);
        return;
    }

    uint32_t serial = ++sessions->last_serial;
    pid_t pid = fork_witness(job, order, fds, cgroup_name(serial).text);
    if (pid < 0) {
        remove_cgroup(job, serial);
        refuse(fds[SHIM_FD_LIFELINE], -pid);
        return;
    }
    sessions->witnesses[sessions->count] = pid;
    sessions->serials[sessions->count++] = serial;
}

void sessions_end(const struct watch *job, int number)
{
    for (size_t i = 0; i < job->sessions.count; i++)
        sigqueue(job->sessions.witnesses[i], number == SIGKILL ? SIGNAL_TO_KILL : SIGNAL_TO_TERMINATE,
                 (union sigval){.sival_int = (int)job->report.ending});
}

void sessions_note_exit(struct watch *job, pid_t pid)
{
    struct sessions *sessions = &job->sessions;

    for (size_t i = 0; i < sessions->count; i++)
        if (sessions->witnesses[i] == pid) {
            remove_cgroup(job, sessions->serials[i]);
            sessions->witnesses[i] = sessions->witnesses[--sessions->count];
            sessions->serials[i] = sessions->serials[sessions->count];
            return;
        }
}
