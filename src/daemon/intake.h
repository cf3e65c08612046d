/* Gets a new job's bitstream copied and inspected, by other processes, while its call waits. */
#pragma once

#include "daemon/server.h"

/* Gives the job its bitstream, and the conditions for cards that it fits. That is the file at `path`, or with
 * NULL the one that REQUESTED_FPGA_IP_ID names, if any. METHOD_LATER until it is known. */
int intake_resolve(struct connection *connection, const char *path, const struct job_command *command,
                   struct job *job, struct allot_error *err);

/* At any stage. */
void intake_free(struct intake *intake);
