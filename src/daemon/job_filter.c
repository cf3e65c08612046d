#include "daemon/job_filter.h"

#include "daemon/parameters.h"

#include <fnmatch.h>

int job_filter_read(json_t *json, struct job_filter *filter, struct allot_error *err)
{
    *filter = (struct job_filter){.last_id = UNSET, .uid = UNSET, .array_id = UNSET, .task_id = UNSET};

    int r = parameters_read(json,
                            (struct parameter[]){{"first", PARAMETER_NUMBER, &filter->first_id},
                                                 {"last", PARAMETER_NUMBER, &filter->last_id},
                                                 {"uid", PARAMETER_NUMBER, &filter->uid},
                                                 {"array", PARAMETER_NUMBER, &filter->array_id},
                                                 {"task", PARAMETER_NUMBER, &filter->task_id},
                                                 {"queue", PARAMETER_BYTES, &filter->queue},
                                                 {"name", PARAMETER_BYTES, &filter->name},
                                                 {"states", PARAMETER_STRINGS, &filter->states},
                                                 {"no_tasks", PARAMETER_BOOLEAN, &filter->leaves_out_tasks},
                                                 {0}},
                            err);
    STRINGS_FOREACH(state, &filter->states)
        if (r == 0 && job_state_from_name(state) < 0)
            r = error_say(err, EINVAL,
                          "'%s' is not one of waiting, running, done, failed, cancelled, timeout and lost",
                          state);
    if (r == 0 && strlen(filter->name ?: "") > JOB_NAME_MAX_BYTES)
        r = error_say(err, EINVAL, "a job's name is up to %d bytes long", JOB_NAME_MAX_BYTES);
    return r;
}

void job_filter_done(struct job_filter *filter)
{
    free(filter->queue);
    free(filter->name);
    buffer_clear(&filter->states);
}

/* Any run of whole parts of its path: so a parent, or a last part alone. */
static bool is_in_queue(const char *path, const char *wanted)
{
    if (strncasecmp(wanted, "root.", strlen("root.")) == 0)
        wanted += strlen("root.");

    size_t length = strlen(wanted);
    for (const char *part = path; part; part = strchr(part, '.') ? strchr(part, '.') + 1 : NULL)
        if (strncasecmp(part, wanted, length) == 0 && (!part[length] || part[length] == '.'))
            return true;
    return strcasecmp(wanted, "root") == 0;
}

static bool is_any_or(uint64_t wanted, uint64_t actual)
{
    return wanted == UNSET || wanted == actual;
}

bool job_filter_matches(const struct job_filter *filter, const struct job *job)
{
    return job->id >= filter->first_id && job->id <= filter->last_id && is_any_or(filter->uid, job->uid) &&
           is_any_or(filter->array_id, job->array_id) &&
           (filter->task_id == UNSET || (job->array_id && job->task_id == filter->task_id)) &&
           !(filter->leaves_out_tasks && job->array_id) &&
           (!filter->queue || is_in_queue(job->queue, filter->queue)) &&
           (!filter->name || (job->name && (strcmp(filter->name, job->name) == 0 ||
                                            fnmatch(filter->name, job->name, 0) == 0))) &&
           (filter->states.size == 0 ||
            strings_contain(&filter->states, job_state_name(job_shown_state(job))));
}
