/* Gathers all that a job needs to start and hands it to a shim, which then waits for the word to go. */
#pragma once

#include "daemon/daemon.h"

/* For a job that has its devices. On failure, settling the job undoes whatever was done. */
int launch_prepare(struct live_job *live, struct allot_error *err);

/* Does ahead, for the job that is first in line, all of that which does not depend on its devices. Their
 * hand-over then takes little more than a commit and an exec. */
void launch_stage_next(struct daemon *daemon);
/* Dismisses the shim of a job that has not been given the word, if it has one. The cgroup stays. */
void launch_unstage(struct live_job *live);

/* Has a running job's shim run the command inside the job, for the client at the end of the lifeline. */
int launch_exec(const struct live_job *live, const struct job_command *command, int lifeline_fd,
                struct allot_error *err);

/* Appends the variables that allot sets for a job, as NAME=value, or NAME for one that it removes. */
void launch_variables(const struct daemon *daemon, const struct job *job, struct buffer *settings);
/* Only those that follow from its devices. */
void launch_device_variables(const struct daemon *daemon, const struct job *job, struct buffer *settings);
/* Appends the paths of the job's device nodes. */
void launch_node_paths(const struct machine *machine, const struct job *job, struct buffer *paths);
