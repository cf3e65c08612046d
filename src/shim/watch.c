#include "shim/watch.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/linger.h"
#include "base/socket.h"
#include "isolate/cgroup.h"
#include "shim/descendants.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/wait.h>

/* What the main process leaves behind gets a moment to finish, as a `tee` on its output needs, and
 * then goes. */
#define LEFTOVER_TERM_USEC (200 * USEC_PER_MSEC)
#define LEFTOVER_KILL_USEC (2 * USEC_PER_SEC)
/* A process that outlasts KILL is stuck in the kernel. The job is then reported, and the daemon keeps its
 * devices until the cgroup empties. */
#define STUCK_USEC (3 * USEC_PER_SEC)
#define KILL_AGAIN_USEC (100 * USEC_PER_MSEC)

void watch_init(struct watch *watch, const struct launch_host *host)
{
    *watch = (struct watch){
        .launch = {.stdio = {-1, -1, -1}, .host = host},
        .gate_fd = -1,
        .events_fd = -1,
        .console_fd = -1,
        .attached_fd = -1,
        .term_at_usec = USEC_NEVER,
        .kill_at_usec = USEC_NEVER,
        .give_up_at_usec = USEC_NEVER,
    };
    for (int i = 0; i < SHIM_FDS; i++)
        watch->launch.fds[i] = -1;
    host->failure[0] = '\0';
}

void watch_close(struct watch *watch)
{
    linger_close_fds(watch->launch.fds, SHIM_FDS);
    linger_close_fds(watch->launch.stdio, 3);
    close_fd(&watch->gate_fd);
    close_fd(&watch->events_fd);
    linger_close_fd(&watch->console_fd);
    linger_close_fd(&watch->attached_fd);
}

void watch_reset(struct watch *watch)
{
    if (watch->attached_fd >= 0)
        lifeline_tell(watch->attached_fd, watch_describe_end(watch));
    watch_close(watch);
    watch_init(watch, watch->launch.host);
}

static void tell_client(const struct watch *watch, struct lifeline_message message)
{
    message.job_id = watch->report.job_id;
    lifeline_tell(watch->launch.fds[SHIM_FD_LIFELINE], message);
}

struct lifeline_message watch_describe_end(const struct watch *watch)
{
    const struct shim_report *report = &watch->report;
    struct lifeline_message message = {
        report->ending == ENDING_NOT_STARTED ? LIFELINE_WITHDRAWN : LIFELINE_ENDED,
        shim_report_status(report), shim_report_state(report), .job_id = report->job_id};

    if (report->ending == ENDING_BY_ITSELF && report->signal && !report->failure[0])
        snprintf(message.reason, sizeof message.reason, "killed by signal %" PRIu32 " (%s)", report->signal,
                 sigdescr_np((int)report->signal) ?: "unknown");
    else
        snprintf(message.reason, sizeof message.reason, "%s",
                 report->failure[0] || report->ending == ENDING_BY_ITSELF ? report->failure
                 : report->ending == ENDING_TIME_LIMIT                    ? "it reached its time limit"
                                                                          : job_state_name(message.state));
    return message;
}

void watch_tell_client_of_end(const struct watch *watch)
{
    tell_client(watch, watch_describe_end(watch));
    lifeline_tell(watch->attached_fd, watch_describe_end(watch));
}

/* The first cause stands. */
static void note_ending(struct watch *watch, enum shim_ending ending)
{
    if (!watch->report.ending)
        watch->report.ending = ending;
}

static void finish(struct watch *watch, bool reusable)
{
    auto_close int terminal_fd = watch->launch.terminal ? open("/dev/tty", O_RDONLY | O_CLOEXEC) : -1;

    /* Or the client's closing it would signal us. */
    if (terminal_fd >= 0)
        ioctl(terminal_fd, TIOCNOTTY);
    note_ending(watch, ENDING_UNKNOWN);
    watch->phase = WATCH_ENDED;
    watch->report.ended_usec = date_usec();
    watch->report.reusable = reusable && !watch->launch.terminal;
    memcpy(watch->report.failure, watch->launch.host->failure, FAILURE_SIZE - 1);
    linger_close_fds(watch->launch.stdio, 3);
}

void watch_stop(struct watch *watch, enum shim_ending ending, uint64_t grace_usec)
{
    if (watch->phase != WATCH_PREPARED && watch->phase != WATCH_RUNNING)
        return;

    note_ending(watch, ending);
    /* A process that is still held back is all there is of the job. Its cgroup may by now be
     * another shim's. */
    if (watch->gate_fd >= 0 && watch->pid > 0)
        kill(watch->pid, SIGKILL);
    if (watch->gate_fd >= 0 || (watch->phase == WATCH_RUNNING && !watch->may_start)) {
        watch->pid = 0;
        close_fd(&watch->gate_fd);
        return;
    }

    watch->term_at_usec = steady_usec();
    watch->kill_at_usec = MIN(watch->kill_at_usec, watch->term_at_usec + grace_usec);
    if (watch->phase == WATCH_PREPARED)
        finish(watch, true);
}

void watch_lose_daemon(struct watch *watch)
{
    if (!watch->may_start)
        watch_stop(watch, ENDING_NOT_STARTED, 0);
}

static void accept_job(struct watch *watch, const struct shim_order *order, int fds[SHIM_FDS])
{
    for (int i = 0; i < SHIM_FDS; i++)
        watch->launch.fds[i] = take_fd(&fds[i]);
    memcpy(watch->launch.part_sizes, order->part_sizes, sizeof order->part_sizes);
    watch->launch.is_rerun = order->is_rerun;
    watch->launch.has_console = order->has_console;
    watch->report.job_id = order->job_id;
    watch->time_limit_grace_usec = DEFAULT_GRACE_USEC;
    watch->time_limit_usec = order->time_limit_usec;

    if (order->kind == SHIM_PREPARE) {
        watch->phase = WATCH_PREPARED;
        tell_client(watch, (struct lifeline_message){LIFELINE_WANT_STDIO, .asker = (uint32_t)getpid()});
    } else {
        watch->phase = WATCH_RUNNING;
        watch->may_start = true;
        watch->started_usec = usec_between(order->elapsed_usec, steady_usec());
        watch->events_fd = cgroup_open_events(watch->launch.fds[SHIM_FD_CGROUP]);
    }
}

static void attach(struct watch *watch, int *lifeline_fd)
{
    struct lifeline_message refusal = {LIFELINE_REFUSED};

    /* A job that is ending has closed its console, and the client is then told only how it ended. */
    if (watch->console_fd < 0 ||
        socket_send(watch->console_fd, "", 1, lifeline_fd, 1, MSG_DONTWAIT) == -EAGAIN) {
        snprintf(refusal.reason, sizeof refusal.reason, "the terminal of job %" PRIu64 " %s",
                 watch->report.job_id,
                 watch->console_fd < 0 ? "cannot be reached, since the job has lost its first shim"
                                       : "is not answering");
        lifeline_tell(*lifeline_fd, refusal);
        return;
    }
    linger_close_fd(&watch->attached_fd);
    watch->attached_fd = take_fd(lifeline_fd);
}

void watch_obey(struct watch *watch, const struct shim_order *order, int fds[SHIM_FDS])
{
    if ((order->kind == SHIM_PREPARE || order->kind == SHIM_ADOPT) && watch->phase == WATCH_IDLE) {
        accept_job(watch, order, fds);
    } else if (order->job_id != watch->report.job_id) {
        return;
    } else if (order->kind == SHIM_GO && !watch->may_start) {
        watch->binding = order->binding;
        watch->may_start = true;
        watch->started_usec = steady_usec();
    } else if (order->kind == SHIM_CANCEL) {
        watch_stop(watch, ENDING_CANCELLED, order->grace_usec);
    } else if (order->kind == SHIM_EXEC) {
        sessions_start(watch, order, fds);
    } else if (order->kind == SHIM_ATTACH) {
        attach(watch, &fds[SHIM_FD_LIFELINE]);
    } else if (order->kind == SHIM_SET_TIME_LIMIT) {
        if (watch->time_limit_usec != order->time_limit_usec)
            watch->limit_set_usec = steady_usec();
        watch->time_limit_usec = order->time_limit_usec;
        watch->time_limit_grace_usec = order->grace_usec;
    }
}

static bool awaits_stdio(const struct watch *watch)
{
    return watch->phase == WATCH_PREPARED && watch->launch.fds[SHIM_FD_LIFELINE] >= 0 &&
           watch->launch.stdio[0] < 0;
}

int watch_lifeline_to_poll(const struct watch *watch)
{
    return watch->phase == WATCH_ENDED ? -1 : watch->launch.fds[SHIM_FD_LIFELINE];
}

static void signal_all(const struct watch *watch, int number)
{
    if (watch->launch.fds[SHIM_FD_CGROUP] >= 0)
        cgroup_signal(watch->launch.fds[SHIM_FD_CGROUP], number);
    else
        signal_descendants(number, watch->sessions.witnesses, watch->sessions.count);
}

static void end_all(const struct watch *watch, int number)
{
    sessions_end(watch, number);
    signal_all(watch, number);
    if (number == SIGKILL)
        return;
    signal_all(watch, SIGCONT);

    /* An adopted job may have commands whose witnesses were another shim's. */
    if (watch->events_fd >= 0) {
        cgroup_signal_below(watch->launch.fds[SHIM_FD_CGROUP], number);
        cgroup_signal_below(watch->launch.fds[SHIM_FD_CGROUP], SIGCONT);
    }
}

void watch_read_lifeline(struct watch *watch)
{
    struct lifeline_message message = {0};
    int fds[3] = {-1, -1, -1};

    /* Once the job runs we take no file, whose closing could keep us from ever ending the job. */
    linger_forbid();
    ssize_t size = socket_receive(watch->launch.fds[SHIM_FD_LIFELINE], &message, sizeof message, fds,
                                  awaits_stdio(watch) ? 3 : 0, MSG_DONTWAIT);
    linger_allow();

    if (size <= 0 && size != -EAGAIN) {
        linger_close_fd(&watch->launch.fds[SHIM_FD_LIFELINE]);
        watch_stop(watch, ENDING_CLIENT_GONE, DEFAULT_GRACE_USEC);
    } else if (message.kind == LIFELINE_STDIO && awaits_stdio(watch) && message.asker == (uint32_t)getpid() &&
               fds[2] >= 0) {
        for (int i = 0; i < 3; i++)
            watch->launch.stdio[i] = take_fd(&fds[i]);
        watch->launch.terminal = message.value == 1;
    } else if (message.kind == LIFELINE_SIGNAL && watch->pid > 0) {
        kill(-watch->pid, message.value);
    } else if (message.kind == LIFELINE_SIGNAL && watch->events_fd >= 0) {
        signal_all(watch, message.value);
    }
    linger_close_fds(fds, 3);
}

static void start(struct watch *watch)
{
    pid_t pid = launch_start(&watch->launch, &watch->gate_fd, &watch->console_fd);

    /* Held here, a pipe would not close when the job closes it. */
    linger_close_fds(watch->launch.stdio, 3);
    close_fd(&watch->launch.fds[SHIM_FD_LOG]);
    close_fd(&watch->launch.fds[SHIM_FD_LAUNCH]);
    if (pid < 0) {
        snprintf(watch->launch.host->failure, FAILURE_SIZE, "cannot start the job's process: %s",
                 strerror(-pid));
        watch->report.exit_code = ALLOT_EXIT_FAILURE;
        /* A shortage of processes is no fault of this job's, nor of those behind it. */
        note_ending(watch, pid == -EAGAIN || pid == -ENOMEM || pid == -ENFILE ? ENDING_NOT_STARTED
                                                                              : ENDING_BY_ITSELF);
        finish(watch, true);
        return;
    }
    watch->pid = pid;
    watch->phase = WATCH_RUNNING;
}

static void note_main_status(struct watch *watch, int status)
{
    if (WIFSTOPPED(status)) {
        /* SIGSTOP comes from a debugger or an admin, who would resume the job and not its client. */
        if (WSTOPSIG(status) != SIGSTOP)
            tell_client(watch, (struct lifeline_message){LIFELINE_SUSPENDED});
        return;
    }

    watch->pid = 0;
    watch->report.signal = WIFSIGNALED(status) ? (uint32_t)WTERMSIG(status) : 0;
    watch->report.exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    if (!watch->report.ending) {
        bool was_held_back =
            watch->gate_fd >= 0 && !watch->launch.host->failure[0] && watch->launch.fds[SHIM_FD_LIFELINE] < 0;

        watch->report.ending = was_held_back ? ENDING_NOT_STARTED : ENDING_BY_ITSELF;
        watch->term_at_usec = steady_usec() + LEFTOVER_TERM_USEC;
        watch->kill_at_usec = steady_usec() + LEFTOVER_KILL_USEC;
    }
}

static bool has_processes(struct watch *watch)
{
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0)
        if (pid == watch->pid)
            note_main_status(watch, status);
        else if (!WIFSTOPPED(status))
            sessions_note_exit(watch, pid);
    return (watch->events_fd >= 0 && cgroup_is_populated(watch->events_fd)) || pid == 0;
}

static uint64_t time_limit_deadline(const struct watch *watch)
{
    bool applies = watch->may_start && watch->time_limit_usec && !watch->report.ending;

    return applies ? watch->started_usec + watch->time_limit_usec : USEC_NEVER;
}

static uint64_t send_due_signals(struct watch *watch)
{
    uint64_t now = steady_usec();

    /* No grace, however long, stretches the time limit. */
    if (watch->report.ending && watch->may_start && watch->time_limit_usec && !watch->kill_sent)
        watch->kill_at_usec = MIN(watch->kill_at_usec,
                                  MAX(watch->started_usec + watch->time_limit_usec, watch->limit_set_usec) +
                                      watch->time_limit_grace_usec);

    if (!watch->term_sent && now >= watch->term_at_usec) {
        watch->term_sent = true;
        end_all(watch, SIGTERM);
    }
    if (now >= watch->kill_at_usec) {
        watch->kill_sent = true;
        end_all(watch, SIGKILL);
        /* Without a cgroup a fork can slip past, and there is nothing for the daemon to wait on instead. */
        bool has_cgroup = watch->launch.fds[SHIM_FD_CGROUP] >= 0;
        watch->kill_at_usec = has_cgroup ? USEC_NEVER : now + KILL_AGAIN_USEC;
        if (has_cgroup)
            watch->give_up_at_usec = MIN(watch->give_up_at_usec, now + STUCK_USEC);
    }
    if (now >= watch->give_up_at_usec)
        finish(watch, false);
    return MIN(watch->term_sent ? USEC_NEVER : watch->term_at_usec,
               MIN(watch->kill_at_usec, watch->give_up_at_usec));
}

uint64_t watch_advance(struct watch *watch)
{
    if (watch->phase == WATCH_PREPARED && !awaits_stdio(watch))
        start(watch);
    /* If the write fails the process is dead, and the gate stays as the sign that it never ran. */
    if (watch->may_start && watch->gate_fd >= 0 &&
        fd_write_all(watch->gate_fd, &watch->binding, sizeof watch->binding) == 0) {
        close_fd(&watch->gate_fd);
        tell_client(watch, (struct lifeline_message){LIFELINE_STARTED, watch->pid});
    }
    if (watch->phase == WATCH_RUNNING && !has_processes(watch))
        finish(watch, true);
    if (steady_usec() >= time_limit_deadline(watch))
        watch_stop(watch, ENDING_TIME_LIMIT, watch->time_limit_grace_usec);

    uint64_t next = watch->phase == WATCH_RUNNING ? send_due_signals(watch) : USEC_NEVER;
    return watch->phase == WATCH_ENDED ? USEC_NEVER : MIN(next, time_limit_deadline(watch));
}
