/* Slow work on one device, each piece in a process of its own with a deadline: programming it, or cleaning it
 * up. */
#pragma once

#include "daemon/daemon.h"
#include "plugins/plugin.h"

/* Called once, never before the chore has been started. The chore is freed when it returns. */
typedef void chore_handler(const struct chore *chore, const json_t *reply, const char *problem);

struct chore {
    struct daemon *daemon;
    struct device *device; /* which the job holds throughout */
    chore_handler *handle;
    void *userdata;
    struct worker *worker;
    char *cgroup; /* its path; NULL under advisory isolation */
    sd_event_source *emptying;
    char *problem; /* while what it started is being ended */
    uint64_t began_usec;
    char *progress; /* the tool's latest line, or NULL */
    struct chore *prev, *next;
};

void chores_program(const struct live_job *live, const struct plugin *plugin, struct device *card,
                    chore_handler *handle, void *userdata);
void chores_clean(const struct live_job *live, const struct plugin *plugin, struct device *device,
                  chore_handler *handle, void *userdata);

/* NULL if none is under way on it. */
const struct chore *chores_find(const struct daemon *daemon, const struct device *device);
/* Ends what the last daemon's chores left on cards that are not with a running job. Blocks until it has gone.
 */
void chores_sweep(const struct daemon *daemon);
/* Kills them all, when the daemon stops. */
void chores_abandon(struct daemon *daemon);

/* The request for a plugin's call about one device of the job's. */
json_t *chores_card_request(const char *method, const struct live_job *live, const struct device *card);
