#include "daemon/server.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/linger.h"
#include "base/socket.h"
#include "daemon/callers.h"
#include "daemon/instance.h"
#include "daemon/intake.h"
#include "daemon/inventory.h"
#include "daemon/loads.h"
#include "daemon/manager.h"
#include "daemon/runtime_spec.h"
#include "daemon/service.h"
#include "loop/events.h"
#include "protocol/errors.h"

#include <libgen.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <utlist.h>

#define CONNECTIONS_PER_USER_MAX 4096
#define BUFFERED_PER_USER_MAX ((size_t)64 << 20)
#define DISCOVERY_PATIENCE_USEC (1500 * USEC_PER_MSEC)
#define ACCEPT_PAUSE_USEC (100 * USEC_PER_MSEC)
#define LINE_SLICE_USEC (4 * USEC_PER_MSEC)
/* A bit that epoll never reports. */
#define DUE_RETRY ((uint32_t)EPOLLONESHOT)

static void undefer(struct connection *connection)
{
    if (connection->waiting_list)
        DL_DELETE2(*connection->waiting_list, connection, prev_waiting, next_waiting);
    connection->waiting_list = NULL;
    connection->role = ROLE_NONE;
}

void connection_defer(struct connection *connection, enum caller_role role, struct connection **list)
{
    undefer(connection);
    connection->role = role;
    connection->waiting_list = list;
    DL_APPEND2(*list, connection, prev_waiting, next_waiting);
}

static void count_buffered(struct connection *connection)
{
    /* With what has been used of a buffer, which is freed only when all of it has. */
    size_t bytes = connection->stream.input.end + connection->stream.output.end +
                   (connection->role == ROLE_PARKED ? connection->call_bytes : 0);

    connection->load->call_bytes += bytes - connection->counted_bytes;
    connection->counted_bytes = bytes;
}

static void connection_close(struct connection *connection)
{
    struct server *server = &connection->daemon->server;
    enum caller_role role = connection->role;

    undefer(connection);
    if (!connection->daemon->stopping)
        callers_on_hangup(connection->daemon, role, connection->job_id);

    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the list
    DL_DELETE(server->connections, connection);
    source_clear(&connection->source);
    loads_leave_line(connection);
    linger_forbid();
    stream_close(&connection->stream);
    linger_allow();
    count_buffered(connection);
    connection->load->connections--;
    intake_free(connection->intake);
    spec_inquiry_free(connection->inquiry);
    peer_done(&connection->peer);
    json_decref(connection->kept);
    free(connection->notice);
    free(connection);
}

static bool has_unread_call(const struct connection *connection)
{
    return stream_unused(&connection->stream.input) > connection->stream.scanned;
}

/* Asking to be told that the socket is writable is how a call already buffered gets a turn of its own. */
static void choose_events(struct connection *connection)
{
    bool has_output = stream_unused(&connection->stream.output) > 0, is_idle = connection->role == ROLE_NONE;
    bool has_work = has_output || (is_idle && (has_unread_call(connection) || connection->at_end));
    bool may_read = !connection->at_end && !has_output && !has_unread_call(connection);

    sd_event_source_set_io_events(connection->source, (has_work ? EPOLLOUT : 0) | (may_read ? EPOLLIN : 0));
    count_buffered(connection);
}

/* Returns whether nothing is left to send. What a client has gone without reading is dropped. */
static bool flush_output(struct connection *connection)
{
    int r = stream_flush(&connection->stream);

    if (r < 0 && r != -EAGAIN)
        stream_drop_output(&connection->stream);
    return r != -EAGAIN;
}

static void send_message(struct connection *connection, json_t *message)
{
    if (!connection->oneway && stream_queue(&connection->stream, must(message)) < 0)
        must(NULL);
    json_decref(message);
    flush_output(connection);
    sd_event_source_set_enabled(connection->source, SD_EVENT_ON);
    choose_events(connection);
}

void connection_reply(struct connection *connection, json_t *parameters)
{
    undefer(connection);
    send_message(connection, json_pack("{s:o}", "parameters", parameters));
}

void connection_reply_more(struct connection *connection, json_t *parameters)
{
    send_message(connection, json_pack("{s:o, s:b}", "parameters", parameters, "continues", true));
}

void connection_reply_error(struct connection *connection, const char *name, json_t *parameters)
{
    undefer(connection);
    send_message(connection, json_pack("{s:s, s:o}", "error", name, "parameters", parameters));
}

void connection_fail(struct connection *connection, int errnum, const struct allot_error *err)
{
    connection_reply_error(connection, varlink_error_from_errno(errnum),
                           json_pack("{s:o}", "message", json_bytes(err->message)));
}

static int drop(struct connection *connection, int errnum, const struct allot_error *err)
{
    if (connection->role == ROLE_NONE) {
        connection->oneway = false;
        connection_fail(connection, errnum, err);
    }
    connection_close(connection);
    return 0;
}

static int check_memory(struct connection *connection, struct allot_error *err)
{
    count_buffered(connection);
    if (connection->load->call_bytes <= BUFFERED_PER_USER_MAX)
        return 0;
    return error_say(err, EBUSY, "your unfinished requests and unread replies are past the limit of %zu MiB",
                     BUFFERED_PER_USER_MAX >> 20);
}

/* No method takes any other kind of descriptor. */
static bool is_socket(int fd)
{
    int type;

    return getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0;
}

static int read_input(struct connection *connection, struct allot_error *err)
{
    struct stream *stream = &connection->stream;

    stream->refuses_fds = loads_is_closing_file(connection->load);
    linger_forbid();
    ssize_t size = stream_fill(stream);
    linger_allow();
    if (stream->received_fd >= 0 && !is_socket(stream->received_fd))
        loads_close_file(connection->load, take_fd(&stream->received_fd));

    connection->at_end = size == 0;
    if (size == -EMSGSIZE)
        return error_say(err, EINVAL, "the request is larger than the limit of %zu MiB",
                         REQUEST_MAX_BYTES >> 20);
    if (size < 0 && size != -EAGAIN)
        return error_set(err, (int)size, "cannot read the request");
    return check_memory(connection, err);
}

static void dispatch(struct connection *connection, json_t *call)
{
    struct allot_error err;

    service_dispatch(connection, call);
    if (connection->role == ROLE_PARKED && check_memory(connection, &err) < 0) {
        json_decref(take_pointer(&connection->kept));
        intake_free(take_pointer(&connection->intake));
        spec_inquiry_free(take_pointer(&connection->inquiry));
        connection_fail(connection, EBUSY, &err);
    }
    count_buffered(connection);
}

static int handle_events(struct connection *connection, uint32_t events)
{
    auto_json json_t *call = NULL;
    struct allot_error err;
    bool hung_up = events & (EPOLLHUP | EPOLLERR);

    /* What a client sent before it left is still carried out, as a one-way call needs. */
    int r = events & EPOLLIN ? read_input(connection, &err) : 0;
    if (r < 0)
        return drop(connection, r, &err);

    bool is_idle = flush_output(connection) && connection->role == ROLE_NONE;
    if (is_idle && has_unread_call(connection) && check_memory(connection, &err) < 0)
        return drop(connection, EBUSY, &err);
    if (is_idle && stream_next_request(&connection->stream, &call, &connection->call_bytes, &err) < 0)
        return drop(connection, EINVAL, &err);

    if (call) {
        dispatch(connection, call);
    } else if (hung_up && (connection->role == ROLE_SUBMIT || connection->role == ROLE_SAVE)) {
        /* The reply is one commit away, and more calls may follow it. */
        sd_event_source_set_enabled(connection->source, SD_EVENT_OFF);
    } else if (is_idle ? connection->at_end : hung_up) {
        connection_close(connection);
        return 0;
    }
    choose_events(connection);
    return 0;
}

/* It may close the connection. Returns false if all that it did was to park a call again. */
static bool serve(struct connection *connection)
{
    struct user_load *load = connection->load;
    uint64_t began_usec = steady_usec();
    uint32_t events = connection->due & ~DUE_RETRY;

    if (connection->due & DUE_RETRY) {
        auto_json json_t *call = take_pointer(&connection->kept);

        undefer(connection);
        dispatch(connection, call);
    }
    connection->due = 0;

    bool has_news = events || connection->role != ROLE_PARKED;
    if (events)
        handle_events(connection, events);
    loads_charge_time(load, began_usec);
    return has_news;
}

static void serve_or_line_up(struct connection *connection, uint32_t due)
{
    connection->due |= due;
    if (!loads_must_wait(connection->load)) {
        serve(connection);
        return;
    }
    sd_event_source_set_enabled(connection->source, SD_EVENT_OFF);
    loads_join_line(connection);
}

bool server_serve_line(struct daemon *daemon)
{
    struct user_load *load = loads_next_in_line(&daemon->server);
    uint64_t until_usec = steady_usec() + LINE_SLICE_USEC;
    bool has_news = false;

    while (load && load->line) {
        struct connection *connection = load->line;

        loads_leave_line(connection);
        sd_event_source_set_enabled(connection->source, SD_EVENT_ON);
        has_news |= serve(connection);
        if (steady_usec() >= until_usec)
            break;
    }
    return has_news;
}

static int on_connection_io(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    serve_or_line_up(userdata, events);
    return 0;
}

static int on_accept_due(sd_event_source *source, uint64_t usec, void *userdata)
{
    struct server *server = userdata;

    source_clear(&server->accept_timer);
    sd_event_source_set_enabled(server->listener, SD_EVENT_ON);
    if (!server->is_open)
        sd_notify(false, "READY=1");
    server->is_open = true;
    return 0;
}

static void pause_accepting(struct daemon *daemon, uint64_t usec)
{
    sd_event_source_set_enabled(daemon->server.listener, SD_EVENT_OFF);
    timer_set(daemon->event, &daemon->server.accept_timer, usec, on_accept_due, &daemon->server);
}

static int on_incoming(sd_event_source *source, int listener_fd, uint32_t events, void *userdata)
{
    struct daemon *daemon = userdata;
    struct allot_error err;
    struct peer peer = {0};

    auto_close_clients int fd = accept4(listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0 && errno != EAGAIN)
        pause_accepting(daemon, ACCEPT_PAUSE_USEC);
    if (fd < 0 || peer_identify(fd, daemon->config, &peer) < 0)
        return 0;

    struct connection *connection = must_calloc(1, sizeof *connection);
    *connection = (struct connection){daemon, peer, .load = loads_of(&daemon->server, peer.identity.uid)};
    stream_init(&connection->stream, take_fd(&fd), REQUEST_MAX_BYTES);
    watch_set(daemon->event, &connection->source, connection->stream.fd, EPOLLIN, false, on_connection_io,
              connection);
    DL_APPEND(daemon->server.connections, connection);

    if (++connection->load->connections > daemon->server.connections_per_user)
        return drop(connection,
                    error_say(&err, EBUSY,
                              "you have reached the limit of %zu connections; 'allot submit' needs none "
                              "kept open",
                              daemon->server.connections_per_user),
                    &err);
    return 0;
}

void server_end_turn(struct daemon *daemon)
{
    struct server *server = &daemon->server;
    const struct connection *counted;
    int n_parked;

    if (!server->is_open && !inventory_is_discovering(daemon))
        on_accept_due(NULL, 0, server);

    /* One that is parked again goes to the end of the list. */
    DL_COUNT2(server->parked, counted, n_parked, next_waiting);
    for (struct connection *connection = server->parked, *next; n_parked-- > 0; connection = next) {
        next = connection->next_waiting;
        serve_or_line_up(connection, DUE_RETRY);
    }
}

static int check_socket_path(const char *path, struct allot_error *err)
{
    auto_free char *copy = must(strdup(path));
    const char *directory = dirname(copy);
    struct stat status;

    int r = make_directories(directory, 0755);
    if (r < 0)
        return error_set(err, r, "cannot create %s", directory);
    if (lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
        return error_say(err, EEXIST, "%s exists and is not a socket", path);

    auto_close int fd = socket_connect(path, SOCK_STREAM | SOCK_NONBLOCK);
    return fd < 0 ? 0 : error_say(err, EADDRINUSE, "another daemon is listening on %s", path);
}

static int make_socket(struct daemon *daemon, const char *path, struct allot_error *err)
{
    int r = check_socket_path(path, err);
    if (r < 0)
        return r;

    mode_t mask = umask(instance_serves_all_users(daemon->is_private) ? 0111 : 0177);
    int fd = socket_listen(path, SOCK_STREAM | SOCK_NONBLOCK);
    umask(mask);
    daemon->server.made_socket = fd >= 0;
    return fd < 0 ? error_set(err, fd, "cannot listen on %s", path) : fd;
}

int server_listen(struct daemon *daemon, const char *path, struct allot_error *err)
{
    struct server *server = &daemon->server;

    int fd = manager_take_socket(path, err);
    if (fd == -ENOENT)
        fd = make_socket(daemon, path, err);
    if (fd < 0)
        return fd;
    server->path = realpath(path, NULL);
    watch_set(daemon->event, &server->listener, fd, EPOLLIN, true, on_incoming, daemon);
    pause_accepting(daemon, DISCOVERY_PATIENCE_USEC);

    /* A foreground job takes three descriptors, and one user gets under half of them all. */
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    server->connections_per_user = MIN(files.rlim_cur / 8, CONNECTIONS_PER_USER_MAX);
    return 0;
}

void server_done(struct daemon *daemon)
{
    struct server *server = &daemon->server;

    if (server->made_socket && server->path)
        unlink(server->path);
    free(server->path);
    linger_forbid();
    source_clear(&server->listener);
    linger_allow();
    source_clear(&server->accept_timer);
    while (server->connections)
        connection_close(server->connections);
}
