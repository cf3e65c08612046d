/* A child process that does what could block, one JSON request at a time, each with a deadline. */
#pragma once

#include "protocol/stream.h"

#include <systemd/sd-event.h>

struct worker;
struct worker_call;

/* On failure `problem` has the cause, and `reply` is the worker's own account of it, or NULL. */
typedef void worker_reply_handler(const json_t *reply, const char *problem, void *userdata);

/* Both are optional. */
struct worker_observer {
    /* A message with "news", which may come at any time. */
    void (*on_news)(const json_t *message, void *userdata);
    /* Its process is lost. Called before its calls fail. */
    void (*on_lost)(const char *problem, void *userdata);
    void *userdata;
};

struct worker *worker_new(sd_event *event, struct worker_observer observer);
/* Fails its calls. Its own handlers may call this. */
void worker_free(struct worker *worker);

/* Starts its process if that is not up, and returns whether it did. If it cannot, it is lost in a moment.
 * There is never more than one, so that is also what happens while the last cannot be ended. */
bool worker_ensure(struct worker *worker, char *const *argv);
/* Ends the process, and leaves its calls for the next. */
void worker_stop(struct worker *worker);
/* Kills it and all that it has started, and fails its calls. */
void worker_lose(struct worker *worker, const char *problem);

/* These take `request`, which waits if there is no process. The handler, which may be NULL, is called exactly
 * once, and never before they return. The second is for a process that has just been started. */
void worker_call(struct worker *worker, json_t *request, uint64_t timeout_usec, worker_reply_handler *handle,
                 void *userdata);
void worker_call_first(struct worker *worker, json_t *request, uint64_t timeout_usec,
                       worker_reply_handler *handle, void *userdata);
