/*
 * liballot: run jobs on allot's devices, or hold devices for the calling process.
 *
 * Calls return zero or a negative errno, and write their `ret_` outputs only on success. The library never
 * exits, prints or installs a signal handler. Use a client from one thread at a time. Calls ride out a
 * restart of the daemon, and a retried submission never makes a second job.
 *
 * Errors worth telling apart: -ECONNREFUSED no daemon, -EINVAL a bad request, -ERANGE it can never fit,
 * -ENOENT no such job or device, -EPERM not the caller's, -EBUSY not now, -EIO the daemon cannot store it.
 */
#ifndef ALLOT_ALLOT_H
#define ALLOT_ALLOT_H

#include <allot/error.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ALLOT_API __attribute__((visibility("default")))

/* Exit statuses that are allot's own. A job that a signal ended has 128 plus its number. */
enum {
    ALLOT_EXIT_WAIT_TIMEOUT = 75,
    ALLOT_EXIT_TIME_LIMIT = 124,
    ALLOT_EXIT_FAILURE = 125,
    ALLOT_EXIT_NOT_EXECUTABLE = 126,
    ALLOT_EXIT_NOT_FOUND = 127
};

enum allot_state {
    ALLOT_WAITING,
    ALLOT_RUNNING,
    ALLOT_DONE,
    ALLOT_FAILED,
    ALLOT_CANCELLED,
    ALLOT_TIMEOUT,
    ALLOT_LOST
};

/* Start from ALLOT_REQUEST_INIT, and set what you need. */
struct allot_request {
    size_t size;
    const char *resources;      /* "gpu=2,memory=8Gi" */
    const char *devices;        /* particular devices: "gpu0,gpu3" */
    const char *queue;          /* NULL: the default */
    uint64_t time_limit_usec;   /* 0: the queue's default */
    uint64_t wait_timeout_usec; /* 0: wait for ever */
    char *const *argv;          /* ends in NULL; unused by allot_acquire */
    char *const *envp;          /* NULL: the caller's */
    const char *directory;      /* NULL: the caller's */
    const char *output;         /* allot_submit only; NULL: a log that allot keeps */
    int priority;               /* -1000 to 1000, higher first, in a queue that goes by priority */
    int no_borrow;              /* non-zero: wait to fit the queue's guarantee, and never be preempted */
    const char *conditions;     /* what the devices must be: "model=A100|H100,memory>=40Gi" */
    const char *bitstream;      /* a file that its FPGAs must hold */
    int spread;                 /* non-zero: the devices with the weakest links between them */
    const char *name;           /* up to 128 bytes, for listings */
    uint64_t
        gpu_memory_mib; /* the part of a GPU that has this much; "gpu=0.5" in `resources` also shares one */
    /* Jobs that must first succeed, fail, or end in any way. Each list ends in 0. */
    const uint64_t *after;
    const uint64_t *after_failure;
    const uint64_t *after_any;
    /* These four are for allot_submit only. */
    const char *array;    /* its tasks' ids, and how many run at once: "1-1000%8" */
    char *const *lines;   /* ends in NULL; a task for each, where it replaces "{}" or is added last */
    uint64_t retries;     /* how often to run it again if it fails */
    int terminal;         /* non-zero: on a terminal of its own, for `allot attach` */
    uint64_t starts_usec; /* allot_hold only: book it for this date, in microseconds since 1970 */
};

/* clang-format off */
#define ALLOT_REQUEST_INIT {sizeof(struct allot_request), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, \
                            0, 0, 0, 0, 0, 0, 0, 0, 0}
/* clang-format on */

/* A job at one moment. The library allocates it and may add members; free it with allot_job_free. */
struct allot_job {
    uint64_t id;
    enum allot_state state;
    int exit_status;    /* once it has ended, what `allot run` would exit with; else -1 */
    const char *reason; /* what it waits for, or why it ended as it did; may be empty */
    /* These end in NULL. The last two are filled in by allot_acquire only. */
    const char *const *devices;
    const char *const *nodes;
    const char *const *environment; /* what the devices' runtime needs: NAME=value, or NAME to unset */
};

struct allot_client;

/* With a NULL path: $ALLOT_SOCKET, else the system's daemon, else the caller's private one if it runs. */
ALLOT_API int allot_connect(const char *socket_path, struct allot_client **ret_client,
                            struct allot_error *err);
ALLOT_API void allot_disconnect(struct allot_client *client);

/* What the daemon could not enforce of the last request, to show the user; NULL if it enforces it all. */
ALLOT_API const char *allot_notice(const struct allot_client *client);

/* Queues a job. It is on disk when this returns. */
ALLOT_API int allot_submit(struct allot_client *client, const struct allot_request *request, uint64_t *ret_id,
                           struct allot_error *err);

/* Queues a hold, which has no command and keeps its devices for `allot exec` until its time limit. */
ALLOT_API int allot_hold(struct allot_client *client, const struct allot_request *request, uint64_t *ret_id,
                         struct allot_error *err);

/* Submits again a job of the caller's that has ended, or with `failed_only` what did not succeed of it. A
 * second call gives the same id. */
ALLOT_API int allot_retry(struct allot_client *client, uint64_t id, int failed_only, uint64_t *ret_id,
                          struct allot_error *err);

/* Runs a job on the caller's standard input, output and error, and returns when it has ended, well or not.
 * The job is cancelled if the caller dies. */
ALLOT_API int allot_run(struct allot_client *client, const struct allot_request *request,
                        struct allot_job **ret_job, struct allot_error *err);

/* Waits its turn, then holds devices until allot_release or until the calling process ends. Every job is
 * denied them, but the caller itself is not confined. Cancelling the lease, or its time limit, signals the
 * caller as it would a job. -ETIMEDOUT when the wait timeout passes, -ECANCELED when it ends otherwise
 * without starting. */
ALLOT_API int allot_acquire(struct allot_client *client, const struct allot_request *request,
                            struct allot_job **ret_job, struct allot_error *err);
/* Close the devices first: they pass on at once. */
ALLOT_API int allot_release(struct allot_client *client, uint64_t id, struct allot_error *err);

ALLOT_API int allot_show(struct allot_client *client, uint64_t id, struct allot_job **ret_job,
                         struct allot_error *err);
/* Returns when the job has ended. */
ALLOT_API int allot_wait(struct allot_client *client, uint64_t id, struct allot_job **ret_job,
                         struct allot_error *err);
/* Sends TERM, and KILL after the grace. Returns at once. */
ALLOT_API int allot_cancel(struct allot_client *client, uint64_t id, uint64_t grace_usec,
                           struct allot_error *err);

ALLOT_API void allot_job_free(struct allot_job *job);

#ifdef __cplusplus
}
#endif

#endif
