/* What the kernel should enforce for each job, worked out from the ledger. Under advisory
 * isolation, nothing. */
#pragma once

#include "daemon/daemon.h"
#include "isolate/job_cgroup.h"

struct job_limits confine_limits(const struct request *request);
void confine_make_rules(const struct live_job *live, struct filter_rules *rules);

/* Sets `ret_fds` as job_cgroup_create does. */
int confine_create(struct live_job *live, int ret_fds[HIERARCHIES], struct allot_error *err);
int confine_attach_filter(const struct live_job *live, int cgroup_fd, struct allot_error *err);

/* A running job whose filter cannot be brought up to date is cancelled, since it might reach
 * others' devices. */
void confine_refresh_filter(struct live_job *live);
void confine_refresh_filters(struct daemon *daemon);

/* Ends any process left in the job's cgroup. If it is not empty yet, returns false and calls
 * `on_change` whenever it may be. */
bool confine_evict(struct live_job *live, sd_event_io_handler_t on_change);
/* Removes the cgroup, if that has found it empty. */
void confine_remove(struct live_job *live);

/* What cannot be enforced of a request, or with NULL of any. NULL if it all can; else the caller's
 * to free. */
char *confine_notice(const struct daemon *daemon, const struct request *request);
