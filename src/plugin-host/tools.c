/* Runs the programs that plugins and clean-ups need. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/pidfd.h"
#include "base/trim.h"
#include "plugin-host/host.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define OUTPUT_MAX_BYTES ((size_t)8 << 20)
#define TAIL_BYTES 400
#define TAIL_LINES 4

struct outlet {
    int fd;
    char tail[TAIL_BYTES + 1]; /* its latest bytes */
};

static int spawn(const char *const *argv, const int *fds, int n_fds, pid_t *ret_pid)
{
    posix_spawn_file_actions_t actions;

    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < n_fds; i++)
        posix_spawn_file_actions_adddup2(&actions, fds[i], i);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    int failure = posix_spawnp(ret_pid, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return -failure;
}

/* A tool that outlived us could go on writing to a card that has passed to another job. This ends our process
 * group when we end, however that happens. */
static int post_sentry(void)
{
    static bool is_posted;
    int ends[2];
    pid_t pid;

    if (is_posted || getpgrp() != getpid())
        return 0;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;

    int r = spawn((const char *[]){"/bin/sh", "-c", "read _; kill -9 0", NULL}, ends, 1, &pid);
    close(ends[0]);
    is_posted = r == 0;
    if (r < 0)
        close(ends[1]);
    return r;
}

int host_confine_tools(const json_t *request, struct allot_error *err)
{
    auto_free char *cgroup = json_dup_bytes(json_object_get(request, "cgroup"));
    auto_free char *members = cgroup ? must_format("%s/cgroup.procs", cgroup) : NULL;
    int r = members ? file_printf(AT_FDCWD, members, "0") : 0;

    return r < 0 ? error_set(err, r, "cannot join the cgroup %s", cgroup) : 0;
}

static void append_last_lines(struct buffer *text, const struct outlet *outlet, size_t most)
{
    auto_free char *copy = must(strdup(outlet->tail));
    auto_buffer struct buffer lines = {0};

    for (char *rest = copy; rest;) {
        const char *line = trim(strsep(&rest, "\r\n"), " \t");
        if (*line)
            strings_add(&lines, line);
    }

    size_t left = strings_count(&lines);
    STRINGS_FOREACH(line, &lines)
        if (left-- <= most)
            buffer_printf(text, "%s%s", text->size ? "; " : "", line);
}

static void keep_tail(struct outlet *outlet, const char *bytes, size_t size)
{
    auto_free char *joined = must_format("%s%.*s", outlet->tail, (int)size, bytes);
    size_t length = strlen(joined);

    snprintf(outlet->tail, sizeof outlet->tail, "%s",
             joined + (length > TAIL_BYTES ? length - TAIL_BYTES : 0));
}

/* Returns whether it read anything. */
static bool read_outlet(const struct host *host, struct outlet *outlet, struct buffer *whole)
{
    char bytes[65536];
    ssize_t size = outlet->fd < 0 ? 0 : read(outlet->fd, bytes, sizeof bytes);
    if (size == 0)
        close_fd(&outlet->fd);
    if (size <= 0)
        return false;

    if (whole)
        buffer_append(whole, bytes, (size_t)size);
    keep_tail(outlet, bytes, (size_t)size);

    auto_buffer struct buffer line = {0};
    if (host->shows_progress)
        append_last_lines(&line, outlet, 1);
    if (line.size > 0)
        host_send(json_pack("{s:o}", "news", json_bytes(line.data)));
    return true;
}

/* Until it exits, not until its pipes close: it may have left a server of its own holding them. */
static int follow(struct host *host, pid_t pid, struct outlet outlets[2], struct buffer *output)
{
    auto_close int pidfd = process_open(pid);
    int status = 0;

    for (bool has_exited = false; !has_exited;) {
        struct pollfd sources[] = {{pidfd, POLLIN}, {outlets[0].fd, POLLIN}, {outlets[1].fd, POLLIN}};

        poll(sources, ELEMENTS(sources), pidfd < 0 ? 10 : -1);
        has_exited = waitpid(pid, &status, WNOHANG) != 0;
        read_outlet(host, &outlets[0], output);
        read_outlet(host, &outlets[1], NULL);
        if (output && output->size > OUTPUT_MAX_BYTES)
            kill(pid, SIGKILL);
    }
    return status;
}

static int judge(const char *program, int status, const struct outlet outlets[2], struct allot_error *err)
{
    auto_buffer struct buffer words = {0};

    if (status == 0)
        return 0;
    append_last_lines(&words, &outlets[0], TAIL_LINES);
    append_last_lines(&words, &outlets[1], TAIL_LINES);
    return error_say(err, ECHILD, "%s %s %d%s%s", basename(program),
                     WIFEXITED(status) ? "exited with" : "was killed by signal",
                     WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), words.size ? ": " : "",
                     buffer_text(&words));
}

static int start(const char *const *argv, const char *input, struct outlet outlets[2], pid_t *ret_pid)
{
    auto_close int input_fd = memfd_create("input", MFD_CLOEXEC), output_fd = -1, error_fd = -1;
    int *theirs[] = {&output_fd, &error_fd};
    if (input_fd < 0 || pwrite(input_fd, input, strlen(input), 0) < 0)
        return -errno;

    for (int i = 0; i < 2; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return -errno;
        fcntl(ends[0], F_SETFL, O_NONBLOCK);
        outlets[i].fd = ends[0];
        *theirs[i] = ends[1];
    }

    int r = post_sentry();
    return r < 0 ? r : spawn(argv, (int[]){input_fd, output_fd, error_fd}, 3, ret_pid);
}

int host_run(const struct allot_host *public, const char *const *argv, const char *input,
             const char **ret_output, struct allot_error *err)
{
    struct host *host = (struct host *)public;
    struct outlet outlets[2] = {{-1}, {-1}};
    struct buffer output = {0};
    pid_t pid = 0;

    int r = start(argv, input ?: "", outlets, &pid);
    if (r < 0)
        error_format(err, -r, "cannot run %s", argv[0]);
    else
        r = judge(argv[0], follow(host, pid, outlets, ret_output ? &output : NULL), outlets, err);
    if (output.size > OUTPUT_MAX_BYTES)
        r = error_say(err, EFBIG, "%s printed more than the limit of %zu MiB", argv[0],
                      OUTPUT_MAX_BYTES >> 20);

    close_fd(&outlets[0].fd);
    close_fd(&outlets[1].fd);
    buffer_clear(&host->output);
    host->output = output;
    if (ret_output)
        *ret_output = buffer_text(&host->output);
    return r;
}
