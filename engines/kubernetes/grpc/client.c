/* Each call has a connection of its own, so a server that has restarted needs no thought. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/socket.h"
#include "grpc/wire.h"
#include "loop/events.h"

#define REPLY_LIMIT_BYTES ((size_t)16 << 20)
#define PATIENCE_USEC (10 * USEC_PER_SEC)

struct question {
    struct wire wire; /* first, so that each is the other */
    sd_event *event;
    sd_event_source *timer;
    const ProtobufCMessageDescriptor *descriptor;
    grpc_answer_handler *handle;
    void *userdata;
    struct buffer input, output;
    char *status;
    struct allot_error problem;
};

static int conclude(sd_event_source *source, uint64_t usec, void *userdata)
{
    auto_free struct question *question = userdata;
    bool is_ok = question->status && strcmp(question->status, "0") == 0;
    ProtobufCMessage *reply = is_ok ? frame_unpack(&question->input, question->descriptor) : nullptr;

    wire_close(&question->wire);
    source_clear(&question->timer);
    buffer_clear(&question->input);
    buffer_clear(&question->output);
    free(question->status);
    question->handle(reply,
                     reply                          ? nullptr
                     : is_ok                        ? "its reply is malformed"
                     : question->problem.message[0] ? question->problem.message
                                                    : "it gave no answer",
                     question->userdata);
    protobuf_c_message_free_unpacked(reply, nullptr);
    return 0;
}

static void on_broken(struct wire *wire)
{
    conclude(nullptr, 0, wire);
}

static ssize_t read_output(nghttp2_session *session, int32_t stream_id, uint8_t *to, size_t most,
                           uint32_t *flags, nghttp2_data_source *source, void *userdata)
{
    struct question *question = userdata;
    size_t count = frame_take(&question->output, to, most);

    if (question->output.size == 0)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)count;
}

static void percent_decode(const char *text, struct buffer *decoded)
{
    while (*text) {
        bool is_escape = *text == '%' && strspn(text + 1, "0123456789abcdefABCDEF") >= 2;

        buffer_printf(decoded, "%c",
                      is_escape ? (int)strtol((char[]){text[1], text[2], '\0'}, nullptr, 16) : *text);
        text += is_escape ? 3 : 1;
    }
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                     void *userdata)
{
    struct question *question = userdata;
    auto_buffer struct buffer message = {};

    if (strcmp((const char *)name, "grpc-status") == 0)
        text_assign(&question->status, (const char *)value);
    if (strcmp((const char *)name, "grpc-message") == 0) {
        percent_decode((const char *)value, &message);
        error_format(&question->problem, 0, "%s", buffer_text(&message));
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream_id, const uint8_t *data,
                   size_t size, void *userdata)
{
    struct question *question = userdata;

    buffer_append(&question->input, data, size);
    return frame_check(&question->input, REPLY_LIMIT_BYTES, &question->problem) == GRPC_OK
               ? 0
               : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int on_stream_close(nghttp2_session *session, int32_t stream_id, uint32_t error, void *userdata)
{
    struct question *question = userdata;

    timer_set(question->event, &question->timer, 0, conclude, question);
    return 0;
}

void grpc_ask(sd_event *event, const char *socket_path, const char *method, const ProtobufCMessage *request,
              const ProtobufCMessageDescriptor *reply, grpc_answer_handler *handle, void *userdata)
{
    struct question *question = must_calloc(1, sizeof *question);
    int fd = socket_connect(socket_path, SOCK_STREAM | SOCK_NONBLOCK);

    *question = (struct question){
        {.on_broken = on_broken}, event, .descriptor = reply, .handle = handle, .userdata = userdata};
    timer_set(event, &question->timer, fd < 0 ? 0 : PATIENCE_USEC, conclude, question);
    if (fd < 0) {
        error_format(&question->problem, -fd, "cannot connect to %s", socket_path);
        return;
    }

    nghttp2_session_callbacks *callbacks = wire_new_callbacks();
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    wire_open(&question->wire, event, fd, callbacks, false);

    nghttp2_nv headers[] = {header(":method", "POST"),
                            header(":scheme", "http"),
                            header(":path", method),
                            header(":authority", "localhost"),
                            header("content-type", GRPC_CONTENT_TYPE),
                            header("te", "trailers")};
    frame_append(&question->output, request);
    nghttp2_submit_request(question->wire.session, nullptr, headers, ELEMENTS(headers),
                           &(nghttp2_data_provider){.read_callback = read_output}, nullptr);
}
