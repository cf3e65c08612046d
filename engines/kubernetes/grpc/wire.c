#include "grpc/wire.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "loop/events.h"

#include <endian.h>
#include <sys/param.h>
#include <sys/socket.h>

#define STREAMS_MAX 128
#define CHUNK_BYTES 16384

static void drop_front(struct buffer *buffer, size_t count)
{
    buffer->size -= count;
    memmove(buffer->data, buffer->data + count, buffer->size + 1);
}

/* Returns whether the connection is of any more use. */
static bool send_what_fits(struct wire *wire, int fd)
{
    for (;;) {
        const uint8_t *data;
        ssize_t size = 0;

        while (wire->output.size < CHUNK_BYTES && (size = nghttp2_session_mem_send(wire->session, &data)) > 0)
            buffer_append(&wire->output, data, (size_t)size);
        if (size < 0)
            return false;
        if (wire->output.size == 0)
            return nghttp2_session_want_read(wire->session);

        size = send(fd, wire->output.data, wire->output.size, MSG_NOSIGNAL);
        if (size < 0)
            return errno == EAGAIN;
        drop_front(&wire->output, (size_t)size);
    }
}

void wire_flush(struct wire *wire)
{
    if (wire->is_receiving)
        return;

    /* The event loop then finds it broken, so no caller has the wire freed under it. */
    int fd = sd_event_source_get_io_fd(wire->source);
    if (!send_what_fits(wire, fd))
        shutdown(fd, SHUT_RDWR);
    sd_event_source_set_io_events(wire->source, wire->output.size > 0 ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

static int on_ready(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    struct wire *wire = userdata;
    uint8_t input[CHUNK_BYTES];
    ssize_t size = read(fd, input, sizeof input);
    bool is_broken = size == 0 || (size < 0 && errno != EAGAIN);

    wire->is_receiving = true;
    if (size > 0)
        is_broken = nghttp2_session_mem_recv(wire->session, input, (size_t)size) < 0;
    wire->is_receiving = false;
    if (is_broken)
        wire->on_broken(wire);
    else
        wire_flush(wire);
    return 0;
}

nghttp2_session_callbacks *wire_new_callbacks()
{
    nghttp2_session_callbacks *callbacks = nullptr;

    nghttp2_session_callbacks_new(&callbacks);
    return must(callbacks);
}

void wire_open(struct wire *wire, sd_event *event, int fd, nghttp2_session_callbacks *callbacks,
               bool is_server)
{
    nghttp2_option *options = nullptr;

    /* Some kubelets give the socket's path as the authority, which HTTP's rules forbid. */
    nghttp2_option_new(&options);
    nghttp2_option_set_no_http_messaging(must(options), 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    (is_server ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(&wire->session, callbacks, wire,
                                                                            options);
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);

    nghttp2_submit_settings(must(wire->session), NGHTTP2_FLAG_NONE,
                            &(nghttp2_settings_entry){NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAMS_MAX},
                            1);
    watch_set(event, &wire->source, fd, EPOLLIN | EPOLLOUT, true, on_ready, wire);
}

void wire_close(struct wire *wire)
{
    nghttp2_session_del(take_pointer(&wire->session));
    source_clear(&wire->source);
    buffer_clear(&wire->output);
}

nghttp2_nv header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value)};
}

void frame_append(struct buffer *frames, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    auto_free uint8_t *frame = must_calloc(1, FRAME_PREFIX_BYTES + size);

    memcpy(frame + 1, &(uint32_t){htobe32((uint32_t)size)}, sizeof(uint32_t));
    protobuf_c_message_pack(message, frame + FRAME_PREFIX_BYTES);
    buffer_append(frames, frame, FRAME_PREFIX_BYTES + size);
}

size_t frame_take(struct buffer *frames, uint8_t *to, size_t most)
{
    size_t count = MIN(frames->size, most);

    if (count > 0) {
        memcpy(to, frames->data, count);
        drop_front(frames, count);
    }
    return count;
}

static size_t stated_length(const struct buffer *frame)
{
    uint32_t length;

    memcpy(&length, frame->data + 1, sizeof length);
    return be32toh(length);
}

enum grpc_status frame_check(const struct buffer *frame, size_t max_bytes, struct allot_error *err)
{
    if (frame->size < FRAME_PREFIX_BYTES)
        return GRPC_OK;
    if (frame->data[0] != 0) {
        error_format(err, 0, "compressed messages are not supported");
        return GRPC_UNIMPLEMENTED;
    }
    if (stated_length(frame) > max_bytes) {
        error_format(err, 0, "the message has %zu bytes, over the limit of %zu", stated_length(frame),
                     max_bytes);
        return GRPC_RESOURCE_EXHAUSTED;
    }
    if (frame->size > FRAME_PREFIX_BYTES + stated_length(frame)) {
        error_format(err, 0, "there is more than one message");
        return GRPC_UNIMPLEMENTED;
    }
    return GRPC_OK;
}

ProtobufCMessage *frame_unpack(const struct buffer *frame, const ProtobufCMessageDescriptor *descriptor)
{
    if (frame->size < FRAME_PREFIX_BYTES || frame->size != FRAME_PREFIX_BYTES + stated_length(frame))
        return nullptr;
    return protobuf_c_message_unpack(descriptor, nullptr, stated_length(frame),
                                     (const uint8_t *)frame->data + FRAME_PREFIX_BYTES);
}
