#include "api/podresources.pb-c.h"
#include "fuzz.h"
#include "grpc_peer.h"

#include <sys/socket.h>

#define accept4(...) peer_open()
#include "grpc/server.c" // NOLINT(bugprone-suspicious-include): to give it a connection without listening

/* These are answered late, so that their streams can end first. */
static struct buffer kept_calls; /* of struct grpc_call * */

static void echo(struct grpc_call *call, const void *request, void *userdata)
{
    grpc_reply(call, request);
}

static void keep(struct grpc_call *call, const void *request, void *userdata)
{
    buffer_append(&kept_calls, (const void *)&call, sizeof(struct grpc_call *));
}

static void send_news(void)
{
    VECTOR_FOREACH(struct grpc_call *, call, &kept_calls)
        grpc_send(*call, (*call)->request);
}

void read_grpc_requests(const char *text, size_t size)
{
    static const struct grpc_method methods[] = {
        {"/echo", &v1__pod_list__descriptor, echo}, {"/keep", &v1__pod_list__descriptor, keep}, {}};
    auto_free struct grpc_server *server = grpc_server_new(peer_event(), methods, nullptr);

    on_connection(nullptr, -1, 0, server);
    peer_play(NGHTTP2_CLIENT_MAGIC, text, size, send_news);
    assert(server->n_connections == 0);
    VECTOR_FOREACH(struct grpc_call *, call, &kept_calls) {
        assert(grpc_is_abandoned(*call));
        grpc_fail(*call, GRPC_UNAVAILABLE, "%s", text);
    }
    buffer_clear(&kept_calls);
}
