/* The parts of a job that several listings show. */
#pragma once

#include "base/units.h"
#include "cli/table.h"

void cell_command(struct table *table, const json_t *job);
void cell_resources(struct table *table, const json_t *job);
/* `names` maps ids, which may be UUIDs, to short names; it may be NULL. */
void cell_list(struct table *table, const json_t *list, const json_t *names);

/* Adds the member "user". */
void job_add_user(json_t *job);
/* How long it has run, or else waited. */
struct short_text job_elapsed(const json_t *job);
/* An amount that may have a fraction, as shared GPUs give. */
struct short_text format_used(const char *resource, const json_t *amount);
