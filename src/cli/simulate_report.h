/* A simulation's outcome on standard output. */
#pragma once

#include "simulate/outcome.h"

void report_print_table(const struct workload *workload, const struct outcome *outcome);
void report_print_json(const struct workload *workload, const struct outcome *outcome);
