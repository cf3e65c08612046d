#include "client/client.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/places.h"
#include "base/socket.h"
#include "protocol/errors.h"

#include <poll.h>

#define BRIEF_PATIENCE_USEC (10 * USEC_PER_SEC)

static const char *socket_from_environment(void)
{
    const char *path = getenv("ALLOT_SOCKET");

    return path && *path ? path : NULL;
}

bool client_uses_private_daemon(void)
{
    return !socket_from_environment() && !system_is_installed();
}

int allot_connect(const char *socket_path, struct allot_client **ret_client, struct allot_error *err)
{
    struct places places;

    socket_path = socket_path ?: socket_from_environment();
    if (!socket_path) {
        places_of_system(&places);
        if (client_uses_private_daemon() && places_of_user(&places, err) < 0)
            return -EINVAL;
        socket_path = places.socket;
    }

    auto_close int fd = socket_connect(socket_path, SOCK_STREAM);
    if (fd == -ENOENT || fd == -ECONNREFUSED)
        return error_say(err, ECONNREFUSED, "no daemon is listening on %s; is allotd running?", socket_path);
    if (fd < 0)
        return error_set(err, fd, "cannot connect to %s", socket_path);

    auto_free struct allot_client *client = calloc(1, sizeof *client);
    if (!client || !(client->socket_path = strdup(socket_path)))
        return error_set(err, ENOMEM, "cannot connect to %s", socket_path);
    stream_init(&client->stream, take_fd(&fd), REPLY_MAX_BYTES);
    *ret_client = take_pointer(&client);
    return 0;
}

void allot_disconnect(struct allot_client *client)
{
    if (!client)
        return;
    stream_close(&client->stream);
    free(client->socket_path);
    free(client->notice);
    free(client);
}

const char *allot_notice(const struct allot_client *client)
{
    return client->notice;
}

bool client_reconnect(struct allot_client *client, uint64_t broken_at_usec)
{
    stream_close(&client->stream);
    if (client->on_outage)
        client->on_outage(client, usec_between(broken_at_usec, steady_usec()));

    int fd = socket_connect(client->socket_path, SOCK_STREAM);
    if (fd >= 0)
        stream_init(&client->stream, fd, REPLY_MAX_BYTES);
    return fd >= 0;
}

json_t *client_new_call(const char *method, json_t *parameters)
{
    return json_pack("{s:s+, s:o}", "method", "io.allot.", method, "parameters", parameters);
}

int client_send(struct allot_client *client, json_t *call, struct allot_error *err)
{
    struct stream *stream = &client->stream;
    json_t *request = json_object_get(json_object_get(call, "parameters"), "request");

    if (!call || stream_queue(stream, call) < 0)
        return error_set(err, ENOMEM, "cannot make the request");
    if (stream_unused(&stream->output) > REQUEST_MAX_BYTES) {
        stream_close(stream);
        return error_say(
            err, EINVAL,
            "the command and its environment are larger, once encoded, than the limit of %zu MiB",
            REQUEST_MAX_BYTES >> 20);
    }

    /* From here on the daemon may have made the job, whatever we hear. */
    if (request) {
        json_object_set_new(request, "retry", json_true());
        free(take_pointer(&client->notice));
    }
    /* If this fails, reading tells why: the daemon may have left a refusal before it hung up. */
    stream_flush(stream);
    return stream->fd < 0 ? error_set(err, ECONNRESET, "the connection to the daemon broke") : 0;
}

int client_read_reply(struct allot_client *client, json_t *message, json_t **ret_reply,
                      struct allot_error *err)
{
    json_t *parameters = json_object_get(message, "parameters");
    const char *error = json_text_at(message, "error");

    if (*error) {
        auto_free char *text = json_dup_bytes(json_object_get(parameters, "message"));
        return error_say(err, varlink_error_to_errno(error), "%s", text ?: error);
    }
    if (json_is_string(json_object_get(parameters, "notice"))) {
        free(client->notice);
        client->notice = json_dup_bytes(json_object_get(parameters, "notice"));
    }
    if (ret_reply)
        *ret_reply = json_incref(parameters);
    return 0;
}

static int reconnect_patiently(struct allot_client *client, enum call_patience patience,
                               uint64_t broken_at_usec, struct allot_error *err)
{
    while (patience == CALL_LASTING || steady_usec() < broken_at_usec + BRIEF_PATIENCE_USEC) {
        if (client_reconnect(client, broken_at_usec))
            return 0;
        poll(NULL, 0, RECONNECT_PAUSE_MSEC);
    }
    return error_say(err, ECONNREFUSED,
                     "the daemon went away before it answered, and has not come back; when it "
                     "does, check whether the request took effect");
}

int client_call(struct allot_client *client, const char *method, json_t *parameters,
                enum call_patience patience, json_t **ret_reply, struct allot_error *err)
{
    auto_json json_t *call = client_new_call(method, parameters);

    for (uint64_t broken_at_usec = 0;;) {
        auto_json json_t *message = NULL;

        int r = client_send(client, call, err);
        if (r == 0)
            r = stream_receive(&client->stream, &message, err);
        if (r == 0)
            return client_read_reply(client, message, ret_reply, err);
        stream_close(&client->stream);
        if (r != -ECONNRESET)
            return r;

        /* A daemon that keeps coming back only to break again must not be called in a tight loop. */
        if (broken_at_usec)
            poll(NULL, 0, RECONNECT_PAUSE_MSEC);
        if (!broken_at_usec || patience == CALL_LASTING)
            broken_at_usec = steady_usec();
        r = reconnect_patiently(client, patience, broken_at_usec, err);
        if (r < 0)
            return r;
    }
}
