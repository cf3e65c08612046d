/* The terminal of a background job. A process of the job's own keeps it, with the job's rights and inside its
 * cgroup, so neither a stalled client nor a file that blocks can hold up the shim. */
#pragma once

/* For the job's process, just before its exec: leaves it leading a session on a new terminal, whose output
 * goes where its standard output went. Each descriptor that then arrives on `control_fd` is the lifeline of a
 * client to attach. Returns 0 or a negative errno. */
int console_start(int control_fd);
