#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/socket.h"
#include "grpc/wire.h"
#include "loop/events.h"

#include <stdarg.h>
#include <utlist.h>

/* Enough to name every device twice, with the longest ids. */
#define REQUEST_LIMIT_BYTES ((size_t)512 << 10)
#define UNREAD_LIMIT_BYTES ((size_t)1 << 20)
#define CONNECTIONS_MAX 32

struct grpc_server {
    sd_event *event;
    sd_event_source *listener;
    const struct grpc_method *methods;
    void *userdata;
    size_t n_connections;
};

struct connection {
    struct wire wire; /* first, so that each is the other */
    struct grpc_server *server;
    struct grpc_call *calls;
};

/* It is freed when its stream has closed and no handler has it. */
struct grpc_call {
    struct connection *connection; /* NULL once its stream has closed */
    int32_t stream_id;
    const struct grpc_method *method;
    bool is_grpc, is_with_handler, has_begun_reply, is_finished;
    struct buffer input, output;
    ProtobufCMessage *request;
    enum grpc_status status;
    struct buffer message; /* percent-encoded */
    struct grpc_call *prev, *next;
};

static void free_if_unused(struct grpc_call *call)
{
    if (call->connection || call->is_with_handler)
        return;
    protobuf_c_message_free_unpacked(call->request, nullptr);
    buffer_clear(&call->input);
    buffer_clear(&call->output);
    buffer_clear(&call->message);
    free(call);
}

static void detach(struct grpc_call *call)
{
    DL_DELETE(call->connection->calls, call);
    call->connection = nullptr;
    free_if_unused(call);
}

static ssize_t read_output(nghttp2_session *session, int32_t stream_id, uint8_t *to, size_t most,
                           uint32_t *flags, nghttp2_data_source *source, void *userdata)
{
    struct grpc_call *call = source->ptr;
    size_t count = frame_take(&call->output, to, most);

    if (call->output.size > 0 || !call->is_finished)
        return count > 0 ? (ssize_t)count : NGHTTP2_ERR_DEFERRED;

    auto_free char *status = must_format("%d", call->status);
    nghttp2_nv trailers[] = {header("grpc-status", status),
                             header("grpc-message", buffer_text(&call->message))};
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    nghttp2_submit_trailer(session, stream_id, trailers, call->status == GRPC_OK ? 1 : 2);
    return (ssize_t)count;
}

/* This may close the stream, and so free a call that no handler has. */
static void push_output(struct grpc_call *call)
{
    struct wire *wire = &call->connection->wire;
    nghttp2_nv headers[] = {header(":status", call->is_grpc ? "200" : "415"),
                            header("content-type", GRPC_CONTENT_TYPE)};

    if (call->has_begun_reply)
        nghttp2_session_resume_data(wire->session, call->stream_id);
    else
        nghttp2_submit_response(wire->session, call->stream_id, headers, ELEMENTS(headers),
                                &(nghttp2_data_provider){{.ptr = call}, read_output});
    call->has_begun_reply = true;
    wire_flush(wire);
}

static void finish(struct grpc_call *call)
{
    call->is_finished = true;
    call->is_with_handler = false;
    buffer_clear(&call->input);
    if (call->connection)
        push_output(call);
    else
        free_if_unused(call);
}

bool grpc_is_abandoned(const struct grpc_call *call)
{
    return !call->connection;
}

void grpc_send(struct grpc_call *call, const ProtobufCMessage *reply)
{
    if (!call->connection)
        return;
    if (call->output.size > UNREAD_LIMIT_BYTES)
        nghttp2_submit_rst_stream(call->connection->wire.session, NGHTTP2_FLAG_NONE, call->stream_id,
                                  NGHTTP2_ENHANCE_YOUR_CALM);
    else
        frame_append(&call->output, reply);
    push_output(call);
}

void grpc_reply(struct grpc_call *call, const ProtobufCMessage *reply)
{
    frame_append(&call->output, reply);
    finish(call);
}

void grpc_fail(struct grpc_call *call, enum grpc_status status, const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (const unsigned char *byte = (unsigned char *)text; *byte; byte++)
        buffer_printf(&call->message,
                      *byte < ' ' || *byte > '~' || *byte == '%' || (*byte == ' ' && !byte[1]) ? "%%%02X"
                                                                                               : "%c",
                      *byte);
    call->status = status;
    finish(call);
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *userdata)
{
    struct connection *connection = userdata;
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;

    struct grpc_call *call = must_calloc(1, sizeof *call);
    *call = (struct grpc_call){connection, frame->hd.stream_id};
    DL_APPEND(connection->calls, call);
    return nghttp2_session_set_stream_user_data(session, call->stream_id, call);
}

/* NULL if there is nothing more to do with what comes on that stream. */
static struct grpc_call *call_being_read(nghttp2_session *session, int32_t stream_id)
{
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, stream_id);

    return call && !call->is_finished && !call->is_with_handler ? call : nullptr;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                     void *userdata)
{
    const struct connection *connection = userdata;
    struct grpc_call *call = call_being_read(session, frame->hd.stream_id);
    if (!call)
        return 0;

    if (strcmp((const char *)name, "content-type") == 0)
        call->is_grpc = strncmp((const char *)value, GRPC_CONTENT_TYPE, strlen(GRPC_CONTENT_TYPE)) == 0;
    if (strcmp((const char *)name, ":path") == 0)
        for (const struct grpc_method *method = connection->server->methods; method->path; method++)
            if (strcmp(method->path, (const char *)value) == 0)
                call->method = method;
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream_id, const uint8_t *data,
                   size_t size, void *userdata)
{
    struct grpc_call *call = call_being_read(session, stream_id);
    struct allot_error err;
    if (!call)
        return 0;

    buffer_append(&call->input, data, size);
    enum grpc_status status = frame_check(&call->input, REQUEST_LIMIT_BYTES, &err);
    if (status != GRPC_OK)
        grpc_fail(call, status, "%s", err.message);
    return 0;
}

static void dispatch(struct grpc_call *call)
{
    call->request = frame_unpack(&call->input, call->method->request);
    buffer_clear(&call->input);
    if (!call->request) {
        grpc_fail(call, GRPC_INTERNAL, "the request to %s is malformed or cut short", call->method->path);
        return;
    }
    call->is_with_handler = true;
    call->method->handle(call, call->request, call->connection->server->userdata);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *userdata)
{
    struct grpc_call *call = call_being_read(session, frame->hd.stream_id);

    if (!call || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (!call->is_grpc)
        grpc_fail(call, GRPC_INVALID_ARGUMENT, "the content type must be " GRPC_CONTENT_TYPE);
    else if (!call->method)
        grpc_fail(call, GRPC_UNIMPLEMENTED, "there is no such method");
    else if (frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        dispatch(call);
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t stream_id, uint32_t error, void *userdata)
{
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, stream_id);

    if (call)
        detach(call);
    return 0;
}

static void on_broken(struct wire *wire)
{
    struct connection *connection = (struct connection *)wire;

    wire_close(wire);
    for (struct grpc_call *call = connection->calls, *next; call; call = next) {
        next = call->next;
        detach(call);
    }
    connection->server->n_connections--;
    free(connection);
}

static int on_connection(sd_event_source *source, int listener_fd, uint32_t events, void *userdata)
{
    struct grpc_server *server = userdata;
    auto_close int fd = accept4(listener_fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0 || server->n_connections == CONNECTIONS_MAX)
        return 0;

    nghttp2_session_callbacks *callbacks = wire_new_callbacks();
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);

    struct connection *connection = must_calloc(1, sizeof *connection);
    *connection = (struct connection){{.on_broken = on_broken}, server};
    server->n_connections++;
    wire_open(&connection->wire, server->event, take_fd(&fd), callbacks, true);
    return 0;
}

struct grpc_server *grpc_server_new(sd_event *event, const struct grpc_method *methods, void *userdata)
{
    struct grpc_server *server = must_calloc(1, sizeof *server);

    *server = (struct grpc_server){event, .methods = methods, .userdata = userdata};
    return server;
}

int grpc_server_listen(struct grpc_server *server, const char *path, struct allot_error *err)
{
    int fd = socket_listen(path, SOCK_STREAM | SOCK_NONBLOCK);
    if (fd < 0)
        return error_set(err, fd, "cannot listen on %s", path);

    watch_set(server->event, &server->listener, fd, EPOLLIN, true, on_connection, server);
    return 0;
}

void grpc_server_stop_listening(struct grpc_server *server)
{
    source_clear(&server->listener);
}
