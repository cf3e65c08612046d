/* allot run: stands in for the job in the caller's shell, passing on its terminal, signals and
 * exit status. */
#include "cli/run.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/request.h"
#include "cli/terminal.h"
#include "client/foreground.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/signalfd.h>

#define STATUS_REFRESH_USEC (2 * USEC_PER_SEC)

struct run {
    struct foreground foreground;
    struct terminal terminal;
    int signal_fd; /* until the job starts there is none, and a signal ends us and so the job */
    sigset_t forwarded;
    bool interrupted; /* by the caller's terminal */
    struct buffer told_notice;
    uint64_t waiting_id; /* while a line on the terminal says why it waits */
    uint64_t refresh_at_usec;
};

static void clear_status(struct run *run)
{
    if (run->waiting_id && terminal_is_ours(STDERR_FILENO))
        fputs("\r\033[K", stderr);
    run->waiting_id = 0;
}

static void show_status(struct run *run, uint64_t id, const char *reason)
{
    auto_buffer struct buffer text = {0};

    run->waiting_id = id;
    run->refresh_at_usec = steady_usec() + STATUS_REFRESH_USEC;
    text_append_printable(&text, reason);
    /* With wrapping off it stays on one row, which can be rewritten. */
    if (terminal_is_ours(STDERR_FILENO))
        fprintf(stderr, "\r\033[K\033[?7lallot: job %" PRIu64 " is waiting: %s\033[?7h", id,
                buffer_text(&text));
}

static void refresh_status(struct run *run)
{
    struct allot_client *second = NULL;
    auto_allot_job struct allot_job *job = NULL;
    struct allot_error err;

    run->refresh_at_usec = steady_usec() + STATUS_REFRESH_USEC;
    if (allot_connect(run->foreground.client->socket_path, &second, &err) == 0 &&
        allot_show(second, run->waiting_id, &job, &err) == 0 && job->state == ALLOT_WAITING)
        show_status(run, job->id, job->reason);
    allot_disconnect(second);
}

static void tell_notice(struct run *run)
{
    const char *notice = allot_notice(run->foreground.client);

    if (notice && buffer_assign(&run->told_notice, notice, strlen(notice))) {
        terminal_restore(&run->terminal);
        log_line("%s", notice);
    }
}

static void on_accepted(struct foreground *foreground, const json_t *job)
{
    struct run *run = (struct run *)foreground;
    auto_free char *reason = json_dup_bytes(json_object_get(job, "reason"));

    tell_notice(run);
    if (reason && !foreground->has_started && isatty(STDERR_FILENO))
        show_status(run, json_number_at(job, "id"), reason);
}

static int on_starting(struct foreground *foreground, int stdio[3], struct allot_error *err)
{
    static const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                  SIGUSR2, SIGTSTP, SIGCONT, SIGWINCH};
    struct run *run = (struct run *)foreground;

    clear_status(run);
    sigemptyset(&run->forwarded);
    for (size_t i = 0; i < ELEMENTS(numbers); i++) {
        struct sigaction action;

        /* What we were told to ignore, as by nohup, the job is not sent. */
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&run->forwarded, numbers[i]);
    }
    run->signal_fd = signalfd(run->signal_fd, &run->forwarded, SFD_CLOEXEC);
    if (run->signal_fd < 0)
        return error_set(err, errno, "cannot pass signals on to the job");
    sigprocmask(SIG_BLOCK, &run->forwarded, NULL);
    return terminal_open(&run->terminal, stdio, err);
}

static void stop_standing_in(struct foreground *foreground)
{
    struct run *run = (struct run *)foreground;

    clear_status(run);
    terminal_close(&run->terminal);
    close_fd(&run->signal_fd);
}

static void on_withdrawn(struct foreground *foreground)
{
    stop_standing_in(foreground);
    sigprocmask(SIG_UNBLOCK, &((struct run *)foreground)->forwarded, NULL);
}

static void on_suspended(struct foreground *foreground)
{
    struct run *run = (struct run *)foreground;
    bool relays_terminal = run->terminal.is_raw;
    sigset_t suspend;

    sigemptyset(&suspend);
    sigaddset(&suspend, SIGTSTP);
    terminal_restore(&run->terminal);
    /* A Ctrl-Z that we relayed never reached the rest of our group, such as a script that called us. */
    kill(relays_terminal ? 0 : getpid(), SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &suspend, NULL);
    sigprocmask(SIG_BLOCK, &run->forwarded, NULL);
    foreground_signal(foreground, SIGCONT);
}

static void forward_signal(struct run *run)
{
    struct signalfd_siginfo info;
    if (read(run->signal_fd, &info, sizeof info) != sizeof info)
        return;

    run->interrupted |= info.ssi_signo == SIGINT && info.ssi_code == SI_KERNEL;
    if (info.ssi_signo == SIGWINCH && run->terminal.master_fd >= 0)
        terminal_resize(&run->terminal);
    else
        foreground_signal(&run->foreground, (int)info.ssi_signo);
}

static int sooner(int a_msec, int b_msec)
{
    return a_msec < 0 || (b_msec >= 0 && b_msec < a_msec) ? b_msec : a_msec;
}

static void poll_all(struct foreground *foreground, struct pollfd theirs[FOREGROUND_SOURCES],
                     int timeout_msec)
{
    enum {
        SIGNALS = FOREGROUND_SOURCES,
        TERMINAL = SIGNALS + 1,
        SOURCES = TERMINAL + TERMINAL_SOURCES
    };
    struct run *run = (struct run *)foreground;
    struct pollfd sources[SOURCES] = {theirs[0], theirs[1], [SIGNALS] = {run->signal_fd, POLLIN}};

    timeout_msec = sooner(timeout_msec, terminal_prepare(&run->terminal, &sources[TERMINAL]));
    int ready = poll(sources, SOURCES,
                     sooner(timeout_msec, run->waiting_id ? poll_timeout(run->refresh_at_usec) : -1));
    memcpy(theirs, sources, FOREGROUND_SOURCES * sizeof *theirs);

    if (sources[SIGNALS].revents)
        forward_signal(run);
    terminal_relay(&run->terminal, &sources[TERMINAL]);
    if (ready == 0 && run->waiting_id && steady_usec() >= run->refresh_at_usec)
        refresh_status(run);
}

/* A shell leaves its loop or script on Ctrl-C only if it got the signal too, and its child died of it. */
static void die_of_interrupt(const struct run *run)
{
    sigset_t interrupt;

    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    kill(run->terminal.saw_interrupt ? 0 : getpid(), SIGINT);
    sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
}

int run_in_foreground(struct cli *cli, const struct allot_request *request, const uint64_t *job_id)
{
    auto_allot_job struct allot_job *job = NULL;
    int r = cli_connect(cli);
    if (r < 0)
        return r;

    struct run run = {{cli->client, {on_accepted, on_starting, on_withdrawn, on_suspended, poll_all}},
                      TERMINAL_INIT,
                      .signal_fd = -1};
    r = job_id ? foreground_exec(&run.foreground, *job_id, request, &job, &cli->err)
               : foreground_run(&run.foreground, request, &job, &cli->err);
    stop_standing_in(&run.foreground);
    if (r == 0)
        tell_notice(&run);
    buffer_clear(&run.told_notice);
    if (r < 0)
        return r;

    if (job->exit_status == 128 + SIGINT && (run.interrupted || run.terminal.saw_interrupt))
        die_of_interrupt(&run);
    /* A shell says nothing of a closed pipe either. */
    if (job->reason[0] && job->exit_status != 128 + SIGPIPE)
        log_line("%sjob %" PRIu64 ": %s", job_id ? "exec in " : "", job->id, job->reason);
    return job->exit_status;
}

static int run_job(struct cli *cli)
{
    auto_request_flags struct request_flags flags = {0};

    int r = request_flags_read(cli, REQUEST_COMMAND, &flags);
    if (r == 0 && flags.request.output)
        r = error_say(&cli->err, EINVAL,
                      "--output is for submit; with run, redirect as you would any command");
    return r < 0 ? r : run_in_foreground(cli, &flags.request, NULL);
}

const struct command command_run = {
    "run",
    run_job,
    "Wait for devices, then run a command on them in the foreground",
    "Usage: allot run [OPTIONS] -- COMMAND...\n\n" NEW_JOB_HELP IMAGE_HELP "\n"
    "The job has your input, output, directory, environment and limits, and ends if this command is killed.\n"
    "Exits with the job's status, or 128+N for signal N, 124 time limit, 125 refused or allot's own "
    "failure,\n"
    "126 not executable, 127 not found, 75 wait timeout.\n\n"
    "Example: allot run -g 2 -m 32Gi -t 8h -- python train.py\n",
};
