/* Varlink's framing over a stream socket: JSON objects that each end in a NUL, and may bring
 * one descriptor. */
#pragma once

#include "base/error.h"
#include "protocol/json.h"

#include <sys/types.h>

#define REQUEST_MAX_BYTES ((size_t)4 << 20)
#define REPLY_MAX_BYTES ((size_t)64 << 20)
/* Parsed, a request could be eighty times its size. No list of strings that fits in one reaches these. */
#define REQUEST_MAX_VALUES (REQUEST_MAX_BYTES / 4)
#define REQUEST_MAX_CONTAINERS 1024

struct stream_bytes {
    char *data;
    size_t start; /* what comes before has been used */
    size_t end;
    size_t capacity;
};

struct stream {
    int fd;
    size_t max_bytes;
    struct stream_bytes input, output;
    size_t scanned;  /* unused input known to hold no NUL */
    int received_fd; /* the last that came, or -1; take it with take_fd */
    int fd_to_send;  /* owned, and sent with the next bytes; or -1 */
    bool refuses_fds;
};

/* Takes the descriptor, which may be -1. */
void stream_init(struct stream *stream, int fd, size_t max_bytes);
/* Leaves it as after stream_init with no descriptor. */
void stream_close(struct stream *stream);

/* Reads once. Returns the byte count, 0 at the end, or a bare errno: -EMSGSIZE past the limit. */
ssize_t stream_fill(struct stream *stream);
/* 1 with a message, 0 if none is complete yet, -EBADMSG if it is not a JSON object. */
int stream_next(struct stream *stream, json_t **ret_message, struct allot_error *err);
/* Likewise for a client's request, which must be within the limits. Gives about how much memory it takes. */
int stream_next_request(struct stream *stream, json_t **ret_message, size_t *ret_bytes,
                        struct allot_error *err);
/* Blocks for a message. -ECONNRESET at the end of the stream. */
int stream_receive(struct stream *stream, json_t **ret_message, struct allot_error *err);

int stream_queue(struct stream *stream, const json_t *message);
/* 0 when all is sent, -EAGAIN if the socket is full. */
int stream_flush(struct stream *stream);
void stream_drop_output(struct stream *stream);

static inline size_t stream_unused(const struct stream_bytes *bytes)
{
    return bytes->end - bytes->start;
}
