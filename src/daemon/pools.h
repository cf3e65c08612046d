/*
 * Devices that another scheduler gives out, and its jobs. A pool's devices count as a resource apart, which
 * no request can spell, so the queues leave them alone. A pool's jobs name their devices, wait for nothing
 * else, and are never shown to the scheduler or charged to the machine.
 */
#pragma once

#include "daemon/daemon.h"

/* The name of its pool, or NULL. */
const char *pools_of(const struct daemon *daemon, const struct device *device);

/* The resource to count it as, given the one that its plugin reports. A device that is held stays as it is
 * until it is given back, since its holder's queue is charged for that. -ENOSPC if there is no room. */
int pools_resource_for(struct daemon *daemon, const struct device *device, const char *reported);
void pools_on_given_back(struct daemon *daemon, struct device *device);

/* That each device that the request names is in this pool; or with NULL, in none. */
int pools_check_pins(const struct daemon *daemon, const char *pool, const struct buffer *pins,
                     struct allot_error *err);
/* Adds to a refusal what the pools have of the resources that were asked for. */
void pools_explain_refusal(const struct daemon *daemon, const struct request *request,
                           struct allot_error *err);
/* For a new job whose pool is set, and whose request is complete. */
int pools_admit(const struct daemon *daemon, struct job *job, struct allot_error *err);
/* That the devices which it names meet its conditions. */
int pools_check_fit(const struct daemon *daemon, const struct job *job, struct allot_error *err);
/* Cancelling a claim would pass its devices on under a container that allot cannot stop. It is allowed once
 * the config has no such pool, since then no engine may be left to release it. */
int pools_check_cancel(const struct live_job *live, struct allot_error *err);

/* For every job that begins to wait. Returns whether it is a pool's, and so not for the scheduler. */
bool pools_enqueue(struct live_job *live);
/* Ends the waiting jobs that name a device which has moved. Returns a pool's job that can start, or NULL. */
struct live_job *pools_next(struct daemon *daemon);
void pools_explain_wait(const struct live_job *live, struct buffer *text);
