/* The daemon's connections to shims. A shim whose job is over waits for another, so that starting a job
 * seldom has to start a shim. A shim is known only by its socket: no stored pid is ever trusted
 * or signalled. */
#pragma once

#include "daemon/daemon.h"
#include "protocol/shim.h"

/* `report` is NULL if the shim died leaving none. The job no longer has the shim. */
typedef void shim_report_handler(struct live_job *live, const struct shim_report *report);

int shims_init(struct daemon *daemon, struct allot_error *err);
/* Disconnects; the shims of running jobs carry on. */
/* Fails for a running job whose shim is of a later release. */
int shims_check_version(const struct job *job, struct allot_error *err);
void shims_done(struct daemon *daemon);

/* Gives the job to an idle or new shim, and notes it as the job's witness. `fds` has -1 for those absent. */
int shims_assign(struct live_job *live, struct shim_order order, const int fds[SHIM_FDS],
                 shim_report_handler *handle, struct allot_error *err);
/* Reconnects to the job's witness. If that is gone, the handler is called before this returns. */
int shims_reconnect(struct live_job *live, shim_report_handler *handle, struct allot_error *err);

/* Hangs up on a shim that was never told to go, which then starts nothing and exits. */
void shims_dismiss(struct live_job *live);

/* False if the job has no shim, or it has died. */
bool shims_send(const struct live_job *live, struct shim_order order);

/* For EXEC and ATTACH, whose outcome the shim tells the client itself. */
int shims_send_for_client(const struct live_job *live, struct shim_order order, const int fds[SHIM_FDS],
                          struct allot_error *err);

/* Acknowledges the reports that are now on disk, and keeps a spare. */
void shims_on_saved(struct daemon *daemon);

/* Removes the files of shims that no running job has as its witness. */
void shims_sweep(struct daemon *daemon);

/* For use with no daemon running: whether the job's shim is alive. With `kill`, has it end the job. */
bool shims_job_is_alive(const char *state_directory, const struct job *job, bool kill);
bool shims_any_alive(const char *state_directory);
