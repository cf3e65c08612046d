#include "grpc_peer.h"

#include "fuzz.h"

#include <sys/param.h>
#include <sys/socket.h>

#define EMPTY_SETTINGS "\0\0\0\4\0\0\0\0\0"

static int peer_fd = -1;

sd_event *peer_event(void)
{
    static sd_event *event;

    if (!event)
        sd_event_new(&event);
    return must(event);
}

int peer_open(void)
{
    int pair[2];
    int r = socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair);

    assert(r == 0);
    peer_fd = pair[1];
    return pair[0];
}

static void send_and_settle(struct buffer *bytes)
{
    char unused[4096];

    send(peer_fd, bytes->data, bytes->size, MSG_NOSIGNAL);
    buffer_clear(bytes);
    while (sd_event_run(peer_event(), 0) > 0)
        while (read(peer_fd, unused, sizeof unused) == sizeof unused)
            continue;
}

void peer_play(const char *preface, const char *text, size_t size, void (*after_each)(void))
{
    auto_buffer struct buffer bytes = {};

    buffer_printf(&bytes, "%s", preface);
    buffer_append(&bytes, EMPTY_SETTINGS, sizeof EMPTY_SETTINGS - 1);
    for (size_t at = 4, length; at <= size; at += length + 4) {
        length = MIN((unsigned char)text[at - 1], size - at);
        buffer_append(&bytes, (char[]){0, 0, (char)length, text[at - 4], text[at - 3], 0, 0, 0, text[at - 2]},
                      9);
        buffer_append(&bytes, text + at, length);
        send_and_settle(&bytes);
        if (after_each)
            after_each();
    }
    close_fd(&peer_fd);
    send_and_settle(&bytes);
}
