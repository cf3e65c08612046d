/*
 * allot-yarn-executor: what a NodeManager runs in place of Hadoop's container-executor. It has no more rights
 * than the NodeManager. Whatever needs more goes to an agent that allotd starts for that one call.
 */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/places.h"
#include "base/socket.h"
#include "base/spawn.h"
#include "base/text.h"
#include "common/cfg.h"
#include "common/daemon.h"
#include "executor/cgroups.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <signal.h>

#define TRIES_MAX 5

struct executor {
    char **argv;
    struct buffer cfg_text, cfg;
    const char *socket_path;
    struct call call;
};

static void executor_done(struct executor *executor)
{
    buffer_clear(&executor->cfg_text);
    buffer_clear(&executor->cfg);
    call_done(&executor->call);
}

/* Where Hadoop's own executor would find it, going by the name that this was run under; or else allot's. */
static int load_cfg(struct executor *executor, struct allot_error *err)
{
    auto_free char *program = must(strdup(executor->argv[0]));
    auto_free char *beside = must_format("%s/../etc/hadoop/" CFG_NAME, dirname(program));
    const char *path = access(beside, F_OK) < 0 && errno == ENOENT ? CFG_SYSTEM_PATH : beside;

    int r = file_read(AT_FDCWD, path, CFG_MAX_BYTES, &executor->cfg_text);
    if (r == -ENOENT)
        return refuse(err, YARN_BAD_CONFIG, "there is no %s or %s; see 'allot yarn setup'", beside, path);
    if (r < 0)
        return fail(err, YARN_BAD_CONFIG, r, "cannot read %s", path);
    if (strlen(buffer_text(&executor->cfg_text)) != executor->cfg_text.size)
        return refuse(err, YARN_BAD_CONFIG, "%s is not UTF-8 text", path);

    r = cfg_parse(buffer_text(&executor->cfg_text), &executor->cfg, err);
    if (r != 0)
        error_prefix(err, "%s", path);
    return r;
}

static int run_stock(const struct executor *executor, struct allot_error *err)
{
    char *stock = (char *)cfg_text(&executor->cfg, "allot/stock-executor");
    if (!stock)
        return refuse(err, YARN_NOT_SERVED,
                      "allot runs plain containers only; for the call '%s', name Hadoop's own executor as "
                      "stock-executor under [allot] in " CFG_NAME,
                      executor->argv[executor->argv[1][0] == '-' ? 1 : 3]);

    signal(SIGPIPE, SIG_DFL);
    executor->argv[0] = stock;
    execv(stock, executor->argv);
    return fail(err, YARN_NOT_SERVED, errno, "cannot run %s", stock);
}

/* The container's own agent answers, so this needs no daemon and can never hit a pid that has been reused. */
static int send_signal(const struct executor *executor, struct allot_error *err)
{
    const struct call *call = &executor->call;
    auto_free char *path =
        must_format("%s" RUN_DIRECTORY_SUFFIX "/%" PRIu64 ".sock", executor->socket_path, call->pid);
    auto_close int fd = socket_connect(path, SOCK_SEQPACKET);
    uint8_t number = (uint8_t)call->signal;

    if (fd < 0 && fd != -ENOENT && fd != -ECONNREFUSED)
        return fail(err, YARN_CANNOT_SIGNAL, fd, "cannot connect to %s", path);
    if (fd < 0 && cfg_text(&executor->cfg, "allot/stock-executor"))
        return run_stock(executor, err);
    return fd >= 0 && socket_send(fd, &number, 1, NULL, 0, 0) == 1 && read(fd, &number, 1) == 1
               ? YARN_OK
               : YARN_NO_SUCH_CONTAINER;
}

/* Returns a socket to it. An agent that is started twice, as the daemon restarts, is never given an order. */
static int start_agent(const char *socket_path, struct allot_error *err)
{
    for (int tries = 1;; tries++) {
        auto_client struct allot_client *client = NULL;
        auto_json json_t *request = client_new_call("StartYarnAgent", json_object()), *reply = NULL;
        int pair[2];

        int r = connect_patiently(socket_path, &client, err);
        if (r < 0)
            return r;
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
            return error_set(err, errno, "cannot make a socket");

        auto_close int ours = pair[0];
        client->stream.fd_to_send = pair[1];
        r = client_send(client, request, err);
        if (r == 0)
            r = stream_receive(&client->stream, &reply, err);
        if (r == 0)
            r = client_read_reply(client, reply, NULL, err);
        if (r != -ECONNRESET || tries == TRIES_MAX)
            return r < 0 ? r : take_fd(&ours);
    }
}

static json_t *array_of(char *const *vector)
{
    json_t *array = must(json_array());

    for (; *vector; vector++)
        json_array_append_new(array, json_bytes(*vector));
    return array;
}

/* -EPIPE if the agent ended without an answer. */
static int ask_agent(const struct executor *executor, json_t **ret_outcome, struct allot_error *err)
{
    auto_json json_t *order = must(json_pack("{s:o, s:o}", "argv", array_of(executor->argv), "cfg",
                                             json_bytes(buffer_text(&executor->cfg_text))));
    __attribute__((cleanup(stream_close))) struct stream channel;

    stream_init(&channel, start_agent(executor->socket_path, err), REPLY_MAX_BYTES);
    if (channel.fd < 0)
        return channel.fd;
    if (executor->call.kind == CALL_LOCALIZE) {
        json_object_set_new(order, "environment", array_of(environ));
        channel.fd_to_send = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    }
    cgroups_read_size(&executor->call, order);
    if (stream_queue(&channel, order) < 0 || stream_flush(&channel) < 0 ||
        stream_receive(&channel, ret_outcome, err) < 0)
        return error_say(err, EPIPE, "allotd's agent ended without an answer");
    return 0;
}

/* `failure` is the status for this kind of call when no agent answers. */
static int delegate(const struct executor *executor, int failure, struct allot_error *err)
{
    auto_json json_t *outcome = NULL;
    int r = ask_agent(executor, &outcome, err);

    /* An agent that runs no job stops with allotd's service, and its work is safe to repeat. */
    if (r == -EPIPE && executor->call.kind != CALL_LAUNCH && executor->call.kind != CALL_LOCALIZE)
        r = ask_agent(executor, &outcome, err);
    if (r < 0)
        return failure;

    auto_free char *output = json_dup_bytes(json_object_get(outcome, "output")),
                   *message = json_dup_bytes(json_object_get(outcome, "message"));
    fputs(output ?: "", stdout);
    return refuse(err, (int)json_number_at(outcome, "status"), "%s", message ?: "");
}

static int serve(struct executor *executor, struct allot_error *err)
{
    const struct call *call = &executor->call;
    int status;

    switch (call->kind) {
    case CALL_CHECK_SETUP:
        status = delegate(executor, YARN_BAD_CONFIG, err);
        if (status == YARN_OK)
            cgroups_make_root(&executor->cfg);
        return status;
    case CALL_MODULE:
        status = delegate(executor, YARN_FAILED, err);
        if (status == YARN_OK)
            cgroups_remove_for_module(&executor->cfg, call);
        return status;
    case CALL_LAUNCH:
        status = delegate(executor, YARN_CANNOT_RUN, err);
        cgroups_remove_for_launch(call);
        return status;
    case CALL_LOCALIZE:
        return delegate(executor, YARN_CANNOT_SET_UP_USER, err);
    case CALL_DELETE:
    case CALL_LIST:
        return delegate(executor, YARN_FAILED, err);
    case CALL_SIGNAL:
        return send_signal(executor, err);
    default:
        return run_stock(executor, err);
    }
}

int main(int argc, char **argv)
{
    __attribute__((cleanup(executor_done))) struct executor executor = {argv};
    struct allot_error err = {""};
    struct places places;

    /* A launch outlives the NodeManager that reads its output. */
    signal(SIGPIPE, SIG_IGN);
    fill_standard_fds();
    places_of_system(&places);

    int status = argc > 0 ? load_cfg(&executor, &err) : YARN_BAD_ARGUMENTS;
    executor.socket_path = cfg_text(&executor.cfg, "allot/socket") ?: places.socket;
    if (status == YARN_OK)
        status = call_parse(argv, &executor.cfg, &executor.call, &err);
    if (status == YARN_OK)
        status = serve(&executor, &err);
    if (status != YARN_OK && err.message[0])
        log_line("%s", err.message);
    return status;
}
