/*
 * All that the server ever asks the daemon. A snapshot is reused for half a second, so that no number of
 * visitors can slow the scheduler. Its text is printable UTF-8, with any other byte as \xNN.
 */
#pragma once

#include "protocol/json.h"
#include "web/privilege.h"

enum subject {
    SUBJECT_METRICS,
    SUBJECT_YARN,
    SUBJECT_HOUR, /* the page, by how far back its timeline goes */
    SUBJECT_SIX_HOURS,
    SUBJECT_DAY,
    SUBJECT_WEEK,
    SUBJECTS
};

/* The daemon's replies. Those that a subject does not need are NULL. `running` has every job that holds a
 * device, and may have others. */
struct snapshot {
    json_t *machine, *queues, *devices, *running, *waiting, *runs;
    uint64_t expires_usec;
};

struct source {
    struct route route;
    struct snapshot snapshots[SUBJECTS];
    /* Why the daemon last gave no answer. It is not asked again until `retry_usec`. */
    struct allot_error outage;
    uint64_t retry_usec;
};

/* Borrowed until the next call. NULL if the daemon does not answer. */
const struct snapshot *source_look(struct source *source, enum subject subject);
void source_done(struct source *source);

/* 0 unless it is the page. */
unsigned subject_hours(enum subject subject);

/* The part of a device that the i-th of its jobs holds. */
double holder_share(const json_t *device, size_t i);
/* The printable name of the account with this uid, or else the number. */
json_t *view_user(const json_t *uid);

#define JSON_FOREACH_AT(item, object, key)                                                                   \
    for (size_t item##_index = 0, item##_once = 1; item##_once; item##_once = 0)                             \
        for (json_t * item; (item = json_array_get(json_object_get(object, key), item##_index));             \
             item##_index++)
