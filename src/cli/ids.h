/* Jobs as people name them: by id, as ARRAY.TASK, or by a filter. */
#pragma once

#include "base/units.h"
#include "cli/cli.h"

struct job_name {
    uint64_t id;
    bool is_task; /* then the id is its array's */
    uint64_t task;
};

int job_name_parse(const char *text, struct job_name *ret_name, struct allot_error *err);
/* A task is a job only from its start: -EAGAIN if that is yet to come, and -ECANCELED if it never will. */
int job_name_resolve(struct cli *cli, struct job_name name, uint64_t *ret_id);
/* Waits for a task's start. */
int job_name_await(struct cli *cli, struct job_name name, uint64_t *ret_id);
/* Both steps, for a job that must exist now. */
int job_name_read(struct cli *cli, const char *text, uint64_t *ret_id);
/* "7", or "5.3" for a task. */
struct short_text job_label(const json_t *job);

int job_fetch(struct cli *cli, uint64_t id, json_t **ret_job);

/* Goes through the pages of ListJobs, and takes `parameters`. The visitor returns 0 to go on, a positive
 * number to stop, or an error. */
typedef int listed_job_visitor(struct cli *cli, json_t *job, void *userdata);
int jobs_visit(struct cli *cli, json_t *parameters, listed_job_visitor *visit, void *userdata);
