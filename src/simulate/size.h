/* How much the simulated machine has of each resource. The first source to speak of one decides. */
#pragma once

#include "protocol/json.h"
#include "simulate/workload.h"

void size_from_flags(struct workload *workload, const struct amounts *amounts);
/* Its `resources`, and its static devices. */
int size_from_config(struct workload *workload, struct allot_error *err);
/* Takes GetMachine's `resources`. */
void size_from_daemon(struct workload *workload, const json_t *resources);

/* The name of a resource that some job wants and no source has sized, from index `first` on; or NULL. */
const char *size_find_unknown(const struct workload *workload, size_t first);
