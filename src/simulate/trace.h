/* Jobs from a CSV file. docs/simulate.md lists the columns. */
#pragma once

#include "simulate/workload.h"

/* "-" is standard input. Size the machine's own kinds of resource first, so that their columns are known. */
int trace_read(struct workload *workload, const char *path, struct allot_error *err);
