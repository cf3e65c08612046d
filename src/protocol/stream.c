#include "protocol/stream.h"

#include "base/cleanup.h"
#include "base/socket.h"

#include <sys/param.h>

#define READ_BYTES 16384
#define PARSED_VALUE_BYTES 80

static int reserve(struct stream_bytes *bytes, size_t size)
{
    if (bytes->end + size <= bytes->capacity)
        return 0;
    if (bytes->start > 0) {
        memmove(bytes->data, bytes->data + bytes->start, stream_unused(bytes));
        bytes->end -= bytes->start;
        bytes->start = 0;
    }

    size_t capacity = MAX(2 * bytes->end + size, 1024);
    char *data = realloc(bytes->data, capacity);
    if (!data)
        return -ENOMEM;
    bytes->data = data;
    bytes->capacity = capacity;
    return 0;
}

/* An idle connection holds no memory. */
static void consume(struct stream_bytes *bytes, size_t size)
{
    bytes->start += size;
    if (bytes->start == bytes->end) {
        free(bytes->data);
        *bytes = (struct stream_bytes){0};
    }
}

void stream_init(struct stream *stream, int fd, size_t max_bytes)
{
    *stream = (struct stream){.fd = fd, .max_bytes = max_bytes, .received_fd = -1, .fd_to_send = -1};
}

void stream_close(struct stream *stream)
{
    close_fd(&stream->fd);
    close_fd(&stream->received_fd);
    close_fd(&stream->fd_to_send);
    free(stream->input.data);
    free(stream->output.data);
    stream_init(stream, -1, stream->max_bytes);
}

ssize_t stream_fill(struct stream *stream)
{
    struct stream_bytes *input = &stream->input;
    if (stream_unused(input) > stream->max_bytes)
        return -EMSGSIZE;
    if (reserve(input, READ_BYTES) < 0)
        return -ENOMEM;

    int fd = -1;
    size_t room = MIN(input->capacity - input->end, stream->max_bytes + 1 - stream_unused(input));
    ssize_t size = socket_receive(stream->fd, input->data + input->end, room, &fd, !stream->refuses_fds, 0);
    if (fd >= 0) {
        close_fd(&stream->received_fd);
        stream->received_fd = fd;
    }
    if (size > 0)
        input->end += (size_t)size;
    consume(input, 0);
    return size;
}

/* The NUL that ends the next message, or NULL. */
static const char *find_end(struct stream *stream)
{
    size_t unused = stream_unused(&stream->input);
    if (unused == 0)
        return NULL;

    const char *text = stream->input.data + stream->input.start;
    const char *end = memchr(text + stream->scanned, '\0', unused - stream->scanned);
    stream->scanned = end ? 0 : unused;
    return end;
}

int stream_next(struct stream *stream, json_t **ret_message, struct allot_error *err)
{
    const char *end = find_end(stream);
    if (!end)
        return 0;

    const char *text = stream->input.data + stream->input.start;
    json_error_t problem;
    auto_json json_t *message = json_loadb(text, (size_t)(end - text), JSON_ALLOW_NUL, &problem);
    consume(&stream->input, (size_t)(end - text) + 1);
    if (!json_is_object(message))
        return error_say(err, EBADMSG, "a message is not a JSON object%s%s", message ? "" : ": ",
                         message ? "" : problem.text);
    *ret_message = take_pointer(&message);
    return 1;
}

int stream_next_request(struct stream *stream, json_t **ret_message, size_t *ret_bytes,
                        struct allot_error *err)
{
    const char *end = find_end(stream);
    if (!end)
        return 0;

    const char *text = stream->input.data + stream->input.start;
    size_t n_values = 1, n_containers = 0;
    bool is_in_string = false;
    for (const char *c = text; c < end; c++) {
        if (*c == '"')
            is_in_string = !is_in_string;
        else if (is_in_string)
            c += *c == '\\';
        else if (*c == ',')
            n_values++;
        else if (*c == '[' || *c == '{')
            n_containers++;
    }
    if (n_containers > REQUEST_MAX_CONTAINERS)
        return error_say(err, EBADMSG, "the request has more arrays and objects than the limit of %d",
                         REQUEST_MAX_CONTAINERS);
    if (n_values > REQUEST_MAX_VALUES)
        return error_say(err, EBADMSG, "the request has more values than the limit of %zu",
                         REQUEST_MAX_VALUES);

    *ret_bytes = (size_t)(end - text) + (n_values + 4 * n_containers) * PARSED_VALUE_BYTES;
    return stream_next(stream, ret_message, err);
}

int stream_receive(struct stream *stream, json_t **ret_message, struct allot_error *err)
{
    for (;;) {
        int r = stream_next(stream, ret_message, err);
        if (r != 0)
            return r < 0 ? r : 0;

        ssize_t size = stream_fill(stream);
        if (size <= 0)
            return error_set(err, size < 0 ? (int)size : ECONNRESET, "the connection to the daemon broke");
    }
}

static int append_output(const char *data, size_t size, void *output)
{
    struct stream_bytes *bytes = output;

    if (reserve(bytes, size) < 0)
        return -1;
    memcpy(bytes->data + bytes->end, data, size);
    bytes->end += size;
    return 0;
}

int stream_queue(struct stream *stream, const json_t *message)
{
    size_t before = stream_unused(&stream->output);

    if (json_dump_callback(message, append_output, &stream->output, JSON_COMPACT) < 0 ||
        append_output("", 1, &stream->output) < 0) {
        stream->output.end = stream->output.start + before;
        return -ENOMEM;
    }
    return 0;
}

int stream_flush(struct stream *stream)
{
    struct stream_bytes *output = &stream->output;

    while (stream_unused(output) > 0) {
        ssize_t size = socket_send(stream->fd, output->data + output->start, stream_unused(output),
                                   &stream->fd_to_send, stream->fd_to_send >= 0, 0);
        if (size < 0)
            return (int)size;
        close_fd(&stream->fd_to_send);
        consume(output, (size_t)size);
    }
    return 0;
}

void stream_drop_output(struct stream *stream)
{
    close_fd(&stream->fd_to_send);
    consume(&stream->output, stream_unused(&stream->output));
}
