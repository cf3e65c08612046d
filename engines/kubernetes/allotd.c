#include "allotd.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/socket.h"
#include "client/client.h"
#include "loop/events.h"

#define RETRY_USEC (100 * USEC_PER_MSEC)

struct exchange {
    struct node *node;
    json_t *call;
    allotd_handler *handle;
    void *userdata;
    struct allot_client client;
    sd_event_source *source; /* the connection, or the pause before the next */
    sd_event_source *deadline;
};

static void conclude(struct exchange *exchange, json_t *reply, const char *problem)
{
    exchange->handle(reply, problem, exchange->userdata);
    source_clear(&exchange->source);
    source_clear(&exchange->deadline);
    stream_close(&exchange->client.stream);
    json_decref(exchange->call);
    free(exchange->client.notice);
    free(exchange);
}

static int attempt(sd_event_source *source, uint64_t usec, void *userdata);

static void retry(struct exchange *exchange)
{
    timer_set(exchange->node->event, &exchange->source, RETRY_USEC, attempt, exchange);
    stream_close(&exchange->client.stream);
}

static int on_ready(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    struct exchange *exchange = userdata;
    struct stream *stream = &exchange->client.stream;
    auto_json json_t *message = nullptr, *reply = nullptr;
    struct allot_error err;

    if ((events & EPOLLOUT) && stream_flush(stream) != -EAGAIN)
        sd_event_source_set_io_events(source, EPOLLIN);
    ssize_t size = stream_fill(stream);
    int r = size > 0 ? stream_next(stream, &message, &err) : size == -EAGAIN ? 0 : -ECONNRESET;
    if (r < 0)
        retry(exchange);
    if (r <= 0)
        return 0;

    source_clear(&exchange->source);
    if (exchange->node->idle_allotd_fd < 0)
        exchange->node->idle_allotd_fd = take_fd(&stream->fd);
    r = client_read_reply(&exchange->client, message, &reply, &err);
    conclude(exchange, reply, r < 0 ? err.message : nullptr);
    return 0;
}

static int attempt(sd_event_source *source, uint64_t usec, void *userdata)
{
    struct exchange *exchange = userdata;
    struct node *node = exchange->node;
    struct stream *stream = &exchange->client.stream;
    int fd = node->idle_allotd_fd >= 0 ? take_fd(&node->idle_allotd_fd)
                                       : socket_connect(node->allotd_socket, SOCK_STREAM | SOCK_NONBLOCK);

    stream_init(stream, fd < 0 ? -1 : fd, REPLY_MAX_BYTES);
    if (fd < 0 || stream_queue(stream, exchange->call) < 0)
        retry(exchange);
    else
        watch_set(node->event, &exchange->source, fd,
                  stream_flush(stream) == -EAGAIN ? EPOLLIN | EPOLLOUT : EPOLLIN, false, on_ready, exchange);
    return 0;
}

static int on_deadline(sd_event_source *source, uint64_t usec, void *userdata)
{
    struct exchange *exchange = userdata;
    auto_free char *problem = must_format("allotd does not answer on %s", exchange->node->allotd_socket);

    conclude(exchange, nullptr, problem);
    return 0;
}

void allotd_call(struct node *node, const char *method, json_t *parameters, uint64_t patience_usec,
                 allotd_handler *handle, void *userdata)
{
    struct exchange *exchange = must_calloc(1, sizeof *exchange);

    *exchange = (struct exchange){node, must(client_new_call(method, parameters)), handle, userdata};
    attempt(nullptr, 0, exchange);
    timer_set(node->event, &exchange->deadline, patience_usec, on_deadline, exchange);
}
