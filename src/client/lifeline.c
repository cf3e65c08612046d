#include "client/lifeline.h"

#include "base/cleanup.h"
#include "base/clock.h"

#include <poll.h>
#include <sys/socket.h>

#define OUTAGE_PATIENCE_USEC (10 * USEC_PER_SEC)

static int call_once(struct allot_client *client, json_t *call, int *ret_fd, struct allot_error *err)
{
    auto_json json_t *message = NULL;
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_set(err, errno, "cannot make a socket");
    auto_close int ours = pair[0];
    close_fd(&client->stream.fd_to_send);
    client->stream.fd_to_send = pair[1];

    int r = client_send(client, call, err);
    if (r == 0)
        r = stream_receive(&client->stream, &message, err);
    if (r == 0)
        r = client_read_reply(client, message, NULL, err);
    if (r == 0)
        *ret_fd = take_fd(&ours);
    return r;
}

int lifeline_call(struct allot_client *client, const char *method, json_t *parameters, int *ret_fd,
                  struct allot_error *err)
{
    auto_json json_t *call = client_new_call(method, json_incref(parameters));
    int r = call_once(client, call, ret_fd, err);
    uint64_t broken_at_usec = steady_usec();

    /* It is safe to repeat: a shim runs nothing until it is answered, and the last lifeline never was. */
    while (r == -ECONNRESET && steady_usec() < broken_at_usec + OUTAGE_PATIENCE_USEC) {
        poll(NULL, 0, RECONNECT_PAUSE_MSEC);
        if (client_reconnect(client, broken_at_usec))
            r = call_once(client, call, ret_fd, err);
    }
    return r;
}
