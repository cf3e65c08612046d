#include "api/podresources.pb-c.h"
#include "base/socket.h"
#include "fuzz.h"
#include "grpc_peer.h"

#define socket_connect(...) peer_open()
#include "grpc/client.c" // NOLINT(bugprone-suspicious-include): to give it a connection without connecting

static void count_answer(const void *reply, const char *problem, void *count)
{
    assert(!reply != !problem);
    ++*(int *)count;
}

void read_grpc_reply(const char *text, size_t size)
{
    V1__ListRequest request = V1__LIST_REQUEST__INIT;
    int n_answers = 0;

    grpc_ask(peer_event(), "", "/list", &request.base, &v1__pod_list__descriptor, count_answer, &n_answers);
    peer_play("", text, size, nullptr);
    assert(n_answers == 1);
}
