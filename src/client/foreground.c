#include "client/foreground.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/socket.h"
#include "client/convert.h"
#include "client/lifeline.h"
#include "protocol/lifeline.h"

#include <fcntl.h>

void foreground_signal(const struct foreground *run, int number)
{
    lifeline_tell(run->lifeline_fd, (struct lifeline_message){LIFELINE_SIGNAL, number});
}

static int send_call(struct foreground *run, struct allot_error *err)
{
    struct stream *stream = &run->client->stream;

    close_fd(&stream->fd_to_send);
    stream->fd_to_send = fcntl(run->far_end_fd, F_DUPFD_CLOEXEC, 0);
    if (stream->fd_to_send < 0)
        return error_set(err, errno, "cannot make the request");
    return client_send(run->client, run->call, err);
}

static int give_stdio(struct foreground *run, uint32_t asker, struct allot_error *err)
{
    int stdio[3] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    int r = run->hooks.on_starting ? run->hooks.on_starting(run, stdio, err) : 0;
    if (r < 0)
        return r;

    struct lifeline_message message = {LIFELINE_STDIO, r, .asker = asker};
    ssize_t sent = socket_send(run->lifeline_fd, &message, sizeof message, stdio, 3, 0);
    run->has_started = true;
    /* A shim that has just gone has left word of why. */
    if (sent >= 0 || sent == -EPIPE || sent == -ECONNRESET)
        return 0;
    return error_set(err, (int)sent, "cannot pass standard input and output to the job");
}

/* For an end that no daemon can tell us of. */
static int conclude(struct foreground *run, uint64_t id, enum allot_state state, int status,
                    const char *reason, struct allot_error *err)
{
    /* The unfinished call would hold up the next, which reconnects instead. */
    stream_close(&run->client->stream);
    run->last_reply = json_pack("{s:{s:I, s:s, s:i, s:o}}", "job", "id", (json_int_t)id, "state",
                                job_state_name(state), "exit_code", status, "reason", json_bytes(reason));
    return run->last_reply ? 0 : error_set(err, ENOMEM, "cannot read how the job ended");
}

static int read_lifeline(struct foreground *run, struct allot_error *err)
{
    struct lifeline_message message = {0};

    /* Only Exec lets go of the far end, and so can see it close. */
    if (lifeline_receive(run->lifeline_fd, &message, sizeof message - 1) == 0)
        return error_say(err, EIO,
                         run->has_started ? "the command's shim was killed, so how it ended is unknown"
                                          : "the job ended, or lost its shim, before the command started");
    if (message.kind == LIFELINE_REFUSED)
        return error_say(err, EBUSY, "%s", message.reason);
    if (message.kind == LIFELINE_WANT_STDIO)
        return give_stdio(run, message.asker, err);
    if (message.kind == LIFELINE_ENDED && message.state <= ALLOT_LOST)
        return conclude(run, message.job_id, (enum allot_state)message.state, message.value, message.reason,
                        err);
    if (message.kind == LIFELINE_STARTED && run->hooks.on_started)
        run->hooks.on_started(run, message.value);
    if (message.kind == LIFELINE_SUSPENDED && run->hooks.on_suspended)
        run->hooks.on_suspended(run);
    if (message.kind == LIFELINE_WITHDRAWN && run->hooks.on_withdrawn)
        run->hooks.on_withdrawn(run);
    run->has_started &= message.kind != LIFELINE_WITHDRAWN;
    return 0;
}

static int read_daemon(struct foreground *run, struct allot_error *err)
{
    if (stream_fill(&run->client->stream) <= 0)
        return error_set(err, ECONNRESET, "the connection to the daemon broke");

    while (!run->last_reply) {
        auto_json json_t *message = NULL, *reply = NULL;

        int r = stream_next(&run->client->stream, &message, err);
        if (r <= 0)
            return r;
        r = client_read_reply(run->client, message, &reply, err);
        if (r < 0)
            return r;

        if (!json_is_true(json_object_get(message, "continues")))
            run->last_reply = take_pointer(&reply);
        else if (run->hooks.on_accepted)
            run->hooks.on_accepted(run, json_object_get(reply, "job"));
    }
    return 0;
}

static int ride_out_outage(struct foreground *run, struct allot_error *err)
{
    if (client_reconnect(run->client, run->broken_at_usec)) {
        run->broken_at_usec = 0;
        return send_call(run, err);
    }
    if (run->has_started || steady_usec() < run->wait_deadline_usec)
        return 0;
    return conclude(run, 0, ALLOT_TIMEOUT, ALLOT_EXIT_WAIT_TIMEOUT,
                    "it did not start in time: the daemon is down", err);
}

static int take_step(struct foreground *run, struct allot_error *err)
{
    struct pollfd sources[FOREGROUND_SOURCES] = {{run->lifeline_fd, POLLIN},
                                                 {run->client->stream.fd, POLLIN}};
    int timeout_msec = run->broken_at_usec ? RECONNECT_PAUSE_MSEC : -1;

    if (run->hooks.poll)
        run->hooks.poll(run, sources, timeout_msec);
    else
        poll(sources, FOREGROUND_SOURCES, timeout_msec);

    if (sources[0].revents)
        return read_lifeline(run, err);
    if (run->broken_at_usec)
        return ride_out_outage(run, err);
    return sources[1].revents ? read_daemon(run, err) : 0;
}

static int follow(struct foreground *run, struct allot_error *err)
{
    for (int r = send_call(run, err);; r = take_step(run, err)) {
        if (r == -ECONNRESET) {
            stream_close(&run->client->stream);
            run->broken_at_usec = steady_usec();
        } else if (r < 0 || run->last_reply) {
            return r;
        }
    }
}

int foreground_run(struct foreground *run, const struct allot_request *request, struct allot_job **ret_job,
                   struct allot_error *err)
{
    json_t *parameters;
    int r = convert_request(request, JOB_ATTACHED, &parameters, err);
    if (r < 0)
        return r;

    auto_json json_t *call = run->call = client_new_call("Run", parameters);
    if (run->extras && json_object_update_recursive(parameters, run->extras) < 0)
        return error_set(err, ENOMEM, "cannot make the request");

    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_set(err, errno, "cannot make a socket");
    run->lifeline_fd = pair[0];
    run->far_end_fd = pair[1];
    run->wait_deadline_usec =
        request->wait_timeout_usec ? steady_usec() + request->wait_timeout_usec : USEC_NEVER;
    json_object_set_new(call, "more", json_true());

    r = follow(run, err);
    if (r == 0)
        r = convert_job(run->last_reply, ret_job, err);

    /* Hanging up cancels a job that is left behind. */
    if (r < 0)
        stream_close(&run->client->stream);
    json_decref(take_pointer(&run->last_reply));
    close_fd(&run->lifeline_fd);
    close_fd(&run->far_end_fd);
    return r;
}

int foreground_exec(struct foreground *run, uint64_t id, const struct allot_request *request,
                    struct allot_job **ret_job, struct allot_error *err)
{
    auto_json json_t *parameters = NULL;
    int r = convert_request(request, JOB_ATTACHED, &parameters, err);
    if (r < 0)
        return r;

    json_object_del(parameters, "request");
    if (json_object_set_new(parameters, "id", json_integer((json_int_t)id)) < 0)
        return error_set(err, ENOMEM, "cannot make the request");
    r = lifeline_call(run->client, "Exec", parameters, &run->lifeline_fd, err);
    if (r < 0)
        return r;

    stream_close(&run->client->stream);
    if (run->hooks.on_accepted)
        run->hooks.on_accepted(run, NULL);
    while (r == 0 && !run->last_reply)
        r = take_step(run, err);
    if (r == 0)
        r = convert_job(run->last_reply, ret_job, err);
    json_decref(take_pointer(&run->last_reply));
    close_fd(&run->lifeline_fd);
    return r;
}

int allot_run(struct allot_client *client, const struct allot_request *request, struct allot_job **ret_job,
              struct allot_error *err)
{
    return foreground_run(&(struct foreground){client}, request, ret_job, err);
}
