#include "loop/worker.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/pidfd.h"
#include "base/spawn.h"
#include "base/units.h"
#include "loop/events.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <utlist.h>

/* A process that has just been killed is gone well within this, unless it is stuck in the kernel. */
#define EXIT_PATIENCE_MSEC 20

struct worker_call {
    json_t *request;
    uint64_t timeout_usec;
    worker_reply_handler *handle;
    void *userdata;
    struct worker_call *prev, *next;
};

struct worker {
    sd_event *event;
    struct worker_observer observer;
    unsigned references; /* its owner's, and one while it calls handlers */

    pid_t pid;
    int pidfd;
    struct stream stream;
    sd_event_source *replies;
    sd_event_source *deadline;
    struct worker_call *calls; /* the first is in flight if there is a deadline */
    sd_event_source *start_failed;
    char *start_problem;
};

struct worker *worker_new(sd_event *event, struct worker_observer observer)
{
    struct worker *worker = must_calloc(1, sizeof *worker);

    *worker = (struct worker){event, observer, .references = 1, .pidfd = -1};
    stream_init(&worker->stream, -1, REPLY_MAX_BYTES);
    return worker;
}

static void let_go(struct worker *worker)
{
    if (--worker->references == 0)
        free(worker);
}

static void finish_call(struct worker_call *call, const json_t *reply, const char *problem)
{
    if (call->handle)
        call->handle(reply, problem, call->userdata);
    json_decref(call->request);
    free(call);
}

static void fail_calls(struct worker_call *calls, const char *problem)
{
    for (struct worker_call *next; calls; calls = next) {
        next = calls->next;
        finish_call(calls, NULL, problem);
    }
}

static bool is_up(const struct worker *worker)
{
    return worker->replies != NULL;
}

/* It leads a process group, whose number passes to nothing else while it or a program of its own lives. */
static void kill_process(const struct worker *worker)
{
    if (is_up(worker))
        kill(-worker->pid, SIGKILL);
}

void worker_stop(struct worker *worker)
{
    /* An idle one ends by itself when its socket closes, and gets to tidy up first. */
    if (worker->deadline)
        kill_process(worker);
    source_clear(&worker->replies);
    source_clear(&worker->deadline);
    source_clear(&worker->start_failed);
    stream_close(&worker->stream);
}

void worker_lose(struct worker *worker, const char *problem)
{
    /* Handlers may queue new calls, which are for the next process. */
    struct worker_call *calls = take_pointer(&worker->calls);

    kill_process(worker);
    worker_stop(worker);
    if (worker->observer.on_lost)
        worker->observer.on_lost(problem, worker->observer.userdata);
    fail_calls(calls, problem);
}

void worker_free(struct worker *worker)
{
    if (!worker)
        return;
    worker_stop(worker);
    close_fd(&worker->pidfd);
    while (worker->calls)
        fail_calls(take_pointer(&worker->calls), "it was stopped");
    free(worker->start_problem);
    let_go(worker);
}

static int on_deadline(sd_event_source *source, uint64_t usec, void *userdata)
{
    struct worker *worker = userdata;
    auto_free char *problem =
        must_format("it did not answer within %s", format_duration(worker->calls->timeout_usec).text);

    worker_lose(worker, problem);
    return 0;
}

/* A failure to send shows up as the end of the stream. */
static void flush_request(struct worker *worker)
{
    bool blocked = stream_flush(&worker->stream) == -EAGAIN;

    sd_event_source_set_io_events(worker->replies, blocked ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

static void send_next_call(struct worker *worker)
{
    if (!is_up(worker) || worker->deadline || !worker->calls)
        return;
    stream_queue(&worker->stream, worker->calls->request);
    flush_request(worker);
    timer_set(worker->event, &worker->deadline, worker->calls->timeout_usec, on_deadline, worker);
}

static struct worker_call *new_call(json_t *request, uint64_t timeout_usec, worker_reply_handler *handle,
                                    void *userdata)
{
    struct worker_call *call = must_calloc(1, sizeof *call);

    *call = (struct worker_call){must(request), timeout_usec, handle, userdata};
    return call;
}

void worker_call(struct worker *worker, json_t *request, uint64_t timeout_usec, worker_reply_handler *handle,
                 void *userdata)
{
    struct worker_call *call = new_call(request, timeout_usec, handle, userdata);

    DL_APPEND(worker->calls, call);
    send_next_call(worker);
}

void worker_call_first(struct worker *worker, json_t *request, uint64_t timeout_usec,
                       worker_reply_handler *handle, void *userdata)
{
    struct worker_call *call = new_call(request, timeout_usec, handle, userdata);

    DL_PREPEND(worker->calls, call);
    send_next_call(worker);
}

/* Returns whether there may be another. */
static bool take_message(struct worker *worker)
{
    auto_json json_t *message = NULL;
    struct allot_error unused;

    int r = stream_next(&worker->stream, &message, &unused);
    if (r > 0 && json_object_get(message, "news")) {
        if (worker->observer.on_news)
            worker->observer.on_news(message, worker->observer.userdata);
    } else if (r > 0 && worker->deadline) {
        struct worker_call *call = worker->calls;
        auto_free char *problem = json_dup_bytes(json_object_get(message, "error"));

        DL_DELETE(worker->calls, call);
        source_clear(&worker->deadline);
        finish_call(call, message, problem);
        send_next_call(worker);
    } else if (r != 0) {
        worker_lose(worker, "its process sent garbage");
    }
    return r > 0;
}

static int on_io(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    struct worker *worker = userdata;

    if (events & EPOLLOUT)
        flush_request(worker);

    ssize_t size = stream_fill(&worker->stream);
    worker->references++;
    if (size <= 0 && size != -EAGAIN)
        worker_lose(worker, size == -EMSGSIZE ? "its process sent too much" : "its process ended");
    while (size > 0 && take_message(worker))
        continue;
    let_go(worker);
    return 0;
}

static int start_process(struct worker *worker, char *const *argv, struct allot_error *err)
{
    if (worker->pidfd >= 0 && poll(&(struct pollfd){worker->pidfd, POLLIN}, 1, EXIT_PATIENCE_MSEC) == 0)
        return error_say(err, EBUSY, "its process is stuck in the driver and cannot be ended");
    close_fd(&worker->pidfd);

    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return error_set(err, errno, "cannot make a socket");
    auto_close int ours = fds[0], theirs = fds[1];

    int r = spawn_helper(argv, environ, STDERR_FILENO, &theirs, 1, &worker->pid, err);
    if (r < 0)
        return r;

    worker->pidfd = process_open(worker->pid);
    fcntl(ours, F_SETFL, O_NONBLOCK);
    stream_init(&worker->stream, take_fd(&ours), REPLY_MAX_BYTES);
    watch_set(worker->event, &worker->replies, worker->stream.fd, EPOLLIN, false, on_io, worker);
    return 0;
}

static int on_start_failed(sd_event_source *source, uint64_t usec, void *userdata)
{
    struct worker *worker = userdata;
    auto_free char *problem = take_pointer(&worker->start_problem);

    worker_lose(worker, problem);
    return 0;
}

bool worker_ensure(struct worker *worker, char *const *argv)
{
    struct allot_error err;

    if (is_up(worker) || worker->start_failed)
        return false;
    if (start_process(worker, argv, &err) == 0)
        return true;
    text_assign(&worker->start_problem, err.message);
    timer_set(worker->event, &worker->start_failed, 0, on_start_failed, worker);
    return false;
}
