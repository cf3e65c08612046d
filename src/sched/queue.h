/*
 * First come, first served. A job that cannot start keeps what it needs from every later job, so a large one
 * is never starved; later jobs pass it only with resources that it leaves over. A job that is waiting for a
 * drained or offline device keeps nothing.
 *
 * Pure: no clock, no I/O, and the machine is only read. Jobs that ask alike share a lane, and only the head
 * of each lane is ever examined, so a decision does not cost more when more jobs wait.
 */
#pragma once

#include "model/job.h"

struct lane;

/* A job's place in the queue. */
struct ticket {
    const struct job *job;
    bool absent; /* its client must reconnect before it can start */
    struct lane *lane;
    struct ticket *prev, *next;
};

struct queue {
    struct lane *lanes; /* in order of their heads' ids */
    struct lane *by_key;
};

enum obstacle_kind {
    OBSTACLE_NONE,
    OBSTACLE_TOO_FEW_IN_SERVICE, /* of `resource` */
    OBSTACLE_PIN_OUT_OF_SERVICE, /* `pin` */
    OBSTACLE_PIN_HELD,           /* `pin` */
    OBSTACLE_TOO_FEW_FREE,       /* of `resource` */
    OBSTACLE_KEPT,               /* `resource` is free, but due to the job `ahead` */
    OBSTACLE_BEHIND,             /* only its turn */
    OBSTACLE_CLIENT_ABSENT,
};

struct obstacle {
    enum obstacle_kind kind;
    size_t resource;
    uint64_t wanted;
    struct supply supply;
    const char *pin;
    uint64_t ahead; /* a waiting job that must start first, or 0 */
};

/* The job's request must not change while it is queued. */
void queue_add(struct queue *queue, const struct machine *machine, struct ticket *ticket);
void queue_remove(struct queue *queue, struct ticket *ticket);

/* The oldest, or NULL. */
const struct ticket *queue_first(const struct queue *queue);

/* The next job to start, or NULL. Adds the ids of the devices that it should get to `devices`. */
struct ticket *queue_next(const struct queue *queue, const struct machine *machine, struct buffer *devices);

struct obstacle queue_obstacle(const struct queue *queue, const struct machine *machine,
                               const struct ticket *ticket);

/* Tries a request as if it had just joined the queue; if nothing is in its way, adds its devices' ids. */
struct obstacle queue_try(const struct queue *queue, const struct machine *machine,
                          const struct request *request, struct buffer *devices);

/* Whether a waiting job at the front has asked for this very device. */
bool queue_wants_device(const struct queue *queue, const char *id);
