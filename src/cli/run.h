#pragma once

#include "cli/cli.h"

/* Runs the request in the foreground: as a new job, or with a `job_id` inside that one. Returns as a command
 * does. */
int run_in_foreground(struct cli *cli, const struct allot_request *request, const uint64_t *job_id);
