/* What gRPC's two ends share: an HTTP/2 session on the event loop, and the framing of messages. */
#pragma once

#include "base/buffer.h"
#include "grpc/grpc.h"

#include <nghttp2/nghttp2.h>

#define GRPC_CONTENT_TYPE "application/grpc"
/* Before each message: whether it is compressed, and its length. */
#define FRAME_PREFIX_BYTES 5

struct wire {
    nghttp2_session *session;
    sd_event_source *source;
    struct buffer output;
    bool is_receiving; /* nghttp2 cannot send from within its own callbacks */
    /* Called only from the event loop. It should call wire_close. */
    void (*on_broken)(struct wire *wire);
};

/* Set `on_broken` first. Takes the descriptor and the callbacks, whose user data is the wire. */
void wire_open(struct wire *wire, sd_event *event, int fd, nghttp2_session_callbacks *callbacks,
               bool is_server);
void wire_close(struct wire *wire);
void wire_flush(struct wire *wire);
nghttp2_session_callbacks *wire_new_callbacks();

nghttp2_nv header(const char *name, const char *value);

void frame_append(struct buffer *frames, const ProtobufCMessage *message);
/* Moves the first bytes to nghttp2's buffer, and returns how many. */
size_t frame_take(struct buffer *frames, uint8_t *to, size_t most);
/* Whether the bytes so far can be one whole message or the start of one. */
enum grpc_status frame_check(const struct buffer *frame, size_t max_bytes, struct allot_error *err);
/* NULL if it is not whole, or not such a message. */
ProtobufCMessage *frame_unpack(const struct buffer *frame, const ProtobufCMessageDescriptor *descriptor);
