/* allot logs: a background job's output, read straight from its file. */
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/ids.h"
#include "model/state.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#define QUIET_CHECK_MSEC 250
#define EAGER_CHECK_MSEC 10

struct log {
    uint64_t id;
    int fd;
    bool needs_escaping;
    enum allot_state state;
    bool has_started, is_array;
    char *path;
};

static void log_done(struct log *log)
{
    close_fd(&log->fd);
    free(log->path);
}

static int check_job(struct cli *cli, struct log *log)
{
    auto_json json_t *reply = NULL;
    int r = cli_connect(cli);
    if (r == 0)
        r = client_call(cli->client, "Show", json_pack("{s:I}", "id", (json_int_t)log->id), CALL_LASTING,
                        &reply, &cli->err);
    if (r < 0)
        return r;

    const json_t *job = json_object_get(reply, "job");
    int kind = job_kind_from_name(json_text_at(job, "kind"));
    if (kind == JOB_HOLD)
        return error_say(&cli->err, EINVAL, "job %" PRIu64 " is a hold, which has no log", log->id);
    if (kind != JOB_BATCH && kind != JOB_ARRAY)
        return error_say(&cli->err, EINVAL, "job %" PRIu64 " has no log: its output went to whoever ran it",
                         log->id);

    log->state = (enum allot_state)job_state_from_name(json_text_at(job, "state"));
    log->has_started = json_number_at(job, "started_usec") || json_number_at(job, "preemptions") ||
                       json_number_at(job, "attempts");
    log->is_array = kind == JOB_ARRAY;
    /* One's own colours and progress bars are wanted; another user's escape codes are not. */
    log->needs_escaping = json_number_at(job, "uid") != geteuid() && isatty(STDOUT_FILENO);
    free(log->path);
    log->path = json_dup_bytes(json_object_get(job, "output"));
    return 0;
}

/* Leaves the descriptor unset if there is no file yet. */
static int open_log(struct cli *cli, struct log *log)
{
    int r = cli_call(cli, "OpenLog", json_pack("{s:I}", "id", (json_int_t)log->id), NULL);
    if (r == 0)
        log->fd = take_fd(&cli->client->stream.received_fd);
    if (r != -ENOENT || !log->path)
        return r;
    if (!log->has_started)
        return 0;

    /* A file of the submitter's choosing is opened with our own rights, never the daemon's. */
    struct stat status;
    log->fd = open(log->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (log->fd < 0 && (errno != ENOENT || job_state_is_final(log->state)))
        return error_set(&cli->err, errno, "cannot read %s", log->path);
    if (log->fd >= 0 && (fstat(log->fd, &status) < 0 || !S_ISREG(status.st_mode)))
        return error_say(&cli->err, EINVAL, "the job's output went to %s, which is not a file", log->path);
    return 0;
}

static void escape(char *text, size_t size, struct buffer *out)
{
    for (char *piece = text; piece < text + size;) {
        size_t length = strcspn(piece, "\n\t");
        char separator = piece[length];

        piece[length] = '\0';
        text_append_printable(out, piece);
        buffer_append(out, &separator, separator != '\0');
        piece += length + 1;
    }
}

static int copy_new_output(struct cli *cli, const struct log *log)
{
    static char chunk[128 * 1024 + 1];
    struct stat status;

    /* A file named with --output may still have held an earlier run's output when we opened it. */
    if (fstat(log->fd, &status) == 0 && status.st_size < lseek(log->fd, 0, SEEK_CUR))
        lseek(log->fd, 0, SEEK_SET);

    for (;;) {
        auto_buffer struct buffer escaped = {0};
        ssize_t size = log->fd < 0 ? 0 : read(log->fd, chunk, sizeof chunk - 1);
        if (size <= 0)
            return size < 0 ? error_set(&cli->err, errno, "cannot read the log") : 0;

        chunk[size] = '\0';
        if (log->needs_escaping)
            escape(chunk, (size_t)size, &escaped);
        int r = log->needs_escaping ? fd_write_all(STDOUT_FILENO, escaped.data, escaped.size)
                                    : fd_write_all(STDOUT_FILENO, chunk, (size_t)size);
        if (r < 0)
            return error_set(&cli->err, r, "cannot write the output");
    }
}

static int follow(struct cli *cli, struct log *log)
{
    auto_close int changes_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    bool is_watching = false;
    int r = 0, timeout_msec = EAGER_CHECK_MSEC;

    while (r == 0 && !job_state_is_final(log->state)) {
        char events[4096], path[32];

        snprintf(path, sizeof path, "/proc/self/fd/%d", log->fd);
        is_watching = is_watching || inotify_add_watch(changes_fd, path, IN_MODIFY | IN_CLOSE_WRITE) >= 0;

        /* The daemon is asked only when the file falls quiet, and soonest just after, when the end is
         * likeliest. */
        if (poll(&(struct pollfd){changes_fd, POLLIN}, 1, timeout_msec) > 0 &&
            read(changes_fd, events, sizeof events) > 0) {
            timeout_msec = EAGER_CHECK_MSEC;
        } else {
            timeout_msec = QUIET_CHECK_MSEC;
            r = check_job(cli, log);
        }
        if (r == 0 && log->fd < 0 && log->has_started)
            r = open_log(cli, log);
        if (r == 0)
            r = copy_new_output(cli, log);
    }
    return r;
}

static int print_one(struct cli *cli, struct log *log, bool follows)
{
    /* A start that is rolled back has its log made afresh, so only the rights are checked before a
     * real one. */
    int r = log->has_started || !log->path ? open_log(cli, log) : 0;
    if (r == 0)
        r = copy_new_output(cli, log);
    return r == 0 && follows ? follow(cli, log) : r;
}

struct task_logs {
    bool follows, has_failed;
    uint64_t last_id;
};

/* The headings go to standard error, so that what is piped is the tasks' output alone. */
static int print_task(struct cli *cli, json_t *task, void *userdata)
{
    struct task_logs *logs = userdata;
    __attribute__((cleanup(log_done))) struct log log = {json_number_at(task, "id"), -1};

    logs->last_id = log.id;
    fprintf(stderr, "==> %s <==\n", job_label(task).text);
    int r = check_job(cli, &log);
    if (r == 0)
        r = print_one(cli, &log, logs->follows);
    if (r != -ENOENT)
        return r;

    log_line("%s", cli->err.message);
    logs->has_failed = true;
    return 0;
}

static int print_tasks(struct cli *cli, struct log *array, bool follows)
{
    struct task_logs logs = {follows};

    for (;;) {
        uint64_t before = logs.last_id;
        int r = jobs_visit(cli,
                           json_pack("{s:b, s:I, s:{s:I}}", "all", true, "after", (json_int_t)before,
                                     "filter", "array", (json_int_t)array->id),
                           print_task, &logs);
        if (r < 0 || !follows || job_state_is_final(array->state))
            return r == 0 && logs.has_failed ? ALLOT_EXIT_FAILURE : r;
        if (logs.last_id == before)
            poll(NULL, 0, QUIET_CHECK_MSEC);
        if ((r = check_job(cli, array)) < 0)
            return r;
    }
}

static int print_log(struct cli *cli)
{
    __attribute__((cleanup(log_done))) struct log log = {.fd = -1};
    struct job_name name = {0};
    int follows = 0;

    cli_read_switches(cli, ":f", (struct option[]){{"follow", no_argument, &follows, 1}, {0}});
    int r = cli_expect_arguments(cli, 1, 1, "a job id");
    if (r == 0)
        r = job_name_parse(cli->argv[optind], &name, &cli->err);
    if (r == 0)
        r = (follows ? job_name_await : job_name_resolve)(cli, name, &log.id);
    if (r == -EAGAIN || r == -ECANCELED) {
        log_line("%s", cli->err.message);
        return 0;
    }
    if (r == 0)
        r = check_job(cli, &log);
    if (r == 0)
        r = (log.is_array ? print_tasks : print_one)(cli, &log, follows);
    if (r == 0 && !log.has_started)
        log_line("job %" PRIu64 " has not started; it is %s", log.id, job_state_name(log.state));
    return r;
}

const struct command command_logs = {
    "logs",
    print_log,
    "Print a background job's output",
    "Usage: allot logs [--follow] (ID | ARRAY.TASK)\n\n"
    "  -f, --follow   Keep printing until the job ends, waiting for it to start if need be\n\n"
    "For an array it prints each task's in turn, with headings on standard error.\n",
};
