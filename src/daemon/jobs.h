/* The table of live jobs. */
#pragma once

#include "daemon/daemon.h"

/* Takes the contents of `job`. */
struct live_job *jobs_add(struct daemon *daemon, struct job *job);
struct live_job *jobs_find(const struct daemon *daemon, uint64_t id);
void jobs_forget(struct live_job *live);

/* Has it saved at the end of this turn. */
void jobs_touch(struct live_job *live);
void jobs_drop_command(struct live_job *live);

/* The id of a device that it names and that is not free, or NULL. */
const char *jobs_awaited_pin(const struct live_job *live);
