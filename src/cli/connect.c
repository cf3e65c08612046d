/* Reaching the daemon, which on a machine with no system install means starting a private one. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/places.h"
#include "base/socket.h"
#include "base/spawn.h"
#include "base/text.h"
#include "cli/cli.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#define START_PATIENCE_USEC (40 * USEC_PER_SEC)
#define OUTAGE_NOTICE_USEC (2 * USEC_PER_SEC)
#define LOG_MAX_BYTES (1 << 20)

/* A daemon listens before it has found its devices, and may yet reject its config, so only an
 * answer counts. */
static bool answers(const char *socket_path)
{
    static const char call[] = "{\"method\":\"org.varlink.service.GetInfo\"}";
    auto_close int fd = socket_connect(socket_path, SOCK_STREAM);
    char first_byte;

    return fd >= 0 && socket_send(fd, call, sizeof call, NULL, 0, 0) > 0 && read(fd, &first_byte, 1) == 1;
}

static int explain_failed_start(int log_fd, off_t offset, const char *log_path, struct allot_error *err)
{
    auto_buffer struct buffer said = {0};

    lseek(log_fd, offset, SEEK_SET);
    fd_read_all(log_fd, LOG_MAX_BYTES, &said);
    if (said.size < 2)
        return error_say(err, ECONNREFUSED, "the private daemon did not start; see %s", log_path);

    /* Rivals that bowed out write to the same log. */
    const char *last_line = "";
    for (char *rest = said.data; rest;) {
        const char *line = strsep(&rest, "\n");
        if (*line && (!*last_line || !strstr(line, "another allotd")))
            last_line = line;
    }
    return error_say(err, ECONNREFUSED, "the private daemon did not start: %s", last_line);
}

static int ensure_private_daemon(struct allot_error *err)
{
    char program[PATH_MAX];
    struct places places;

    int r = places_of_user(&places, err);
    if (r == 0)
        r = installed_path(DAEMON_PROGRAM, program, err);
    if (r < 0 || answers(places.socket))
        return r;

    auto_free char *log_path = must_format("%s/allotd.log", places.state);
    r = make_directories(places.state, 0700);
    auto_close int log_fd = r < 0 ? -1 : open(log_path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log_fd < 0)
        return error_set(err, r < 0 ? r : errno, "cannot start a private daemon in %s", places.state);

    off_t offset = 0;
    pid_t pid = 0;
    for (uint64_t deadline = steady_usec() + START_PATIENCE_USEC; steady_usec() < deadline;
         poll(NULL, 0, 2)) {
        int status;

        if (answers(places.socket))
            return 0;
        if (pid == 0) {
            offset = lseek(log_fd, 0, SEEK_END);
            r = spawn_helper((char *[]){program, "--private", NULL}, environ, log_fd, NULL, 0, &pid, err);
            if (r < 0)
                return r;
        } else if (waitpid(pid, &status, WNOHANG) == pid) {
            /* When several commands race to start it, all but one daemon bow out, and that one may
             * yet fail. */
            if (!WIFEXITED(status) || WEXITSTATUS(status) != EXIT_ALREADY_RUNNING)
                break;
            pid = 0;
            poll(NULL, 0, RECONNECT_PAUSE_MSEC);
        }
    }
    return explain_failed_start(log_fd, offset, log_path, err);
}

static void on_outage(struct allot_client *client, uint64_t elapsed_usec)
{
    static bool has_acted;
    struct allot_error err;

    if (elapsed_usec < OUTAGE_NOTICE_USEC) {
        has_acted = false;
        return;
    }
    if (has_acted)
        return;
    has_acted = true;
    if (!client_uses_private_daemon() || ensure_private_daemon(&err) < 0)
        if (isatty(STDERR_FILENO))
            fputs("\rallot: the daemon is down; jobs run on, and this will carry on when it is back\r\n",
                  stderr);
}

int cli_connect(struct cli *cli)
{
    if (cli->client)
        return 0;

    int r = client_uses_private_daemon() ? ensure_private_daemon(&cli->err) : 0;
    if (r == 0)
        r = allot_connect(NULL, &cli->client, &cli->err);
    if (r == 0)
        cli->client->on_outage = on_outage;
    return r;
}

int cli_call(struct cli *cli, const char *method, json_t *parameters, json_t **ret_reply)
{
    auto_json json_t *owned = parameters;
    int r = cli_connect(cli);

    return r < 0 ? r
                 : client_call(cli->client, method, take_pointer(&owned), CALL_BRIEF, ret_reply, &cli->err);
}

int cli_fetch_listing(struct cli *cli, const char *method, json_t **ret_reply)
{
    int as_json = 0;

    cli_read_switches(cli, ":", (struct option[]){{"json", no_argument, &as_json, 1}, {0}});
    int r = cli_expect_arguments(cli, 0, 0, "");
    if (r == 0)
        r = cli_call(cli, method, json_object(), ret_reply);
    return r < 0 ? r : as_json;
}
