/* Fetches what a frame shows, one call at a time. It never waits, so a daemon that is stuck cannot take the
 * keyboard with it. */
#pragma once

#include "client/client.h"

enum reply {
    REPLY_MACHINE,
    REPLY_DEVICES,
    REPLY_QUEUES,
    REPLY_RUNNING,
    REPLY_WAITING,
    REPLY_COUNT
};

/* The jobs are one list: the running, then the waiting. It holds a stretch of that from `first_job`. */
struct snapshot {
    json_t *replies[REPLY_COUNT];
    uint64_t first_job;
    uint64_t date_usec; /* 0: there is none yet */
};

struct feed {
    struct allot_client *client;
    struct snapshot shown, next;
    uint64_t n_jobs; /* wanted in the next */
    enum reply awaited;
    uint64_t asked_usec; /* 0: nothing is awaited */
    bool is_live;        /* later frames can use fresh readings */
};

void feed_done(struct feed *feed);

/* Connects if need be. With `only_jobs`, the rest stays as it is. After an error the feed can be started
 * again. */
int feed_start(struct feed *feed, bool only_jobs, uint64_t first_job, uint64_t n_jobs,
               struct allot_error *err);
/* What to poll while a reply is awaited; else -1. */
int feed_fd(const struct feed *feed);
/* Returns 1 when `shown` has been replaced. */
int feed_read(struct feed *feed, struct allot_error *err);

static inline json_t *snapshot_list(const struct snapshot *snapshot, enum reply reply, const char *key)
{
    return json_object_get(snapshot->replies[reply], key);
}

/* For REPLY_RUNNING and REPLY_WAITING: how many there are, fetched or not. */
static inline uint64_t snapshot_total(const struct snapshot *snapshot, enum reply reply)
{
    return json_number_at(snapshot->replies[reply], "total");
}
