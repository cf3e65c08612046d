#include "simulate/history.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"

#include <inttypes.h>

static int read_request(struct machine *machine, json_t *resources, struct request *request,
                        struct allot_error *err)
{
    const char *name;
    json_t *amount;

    json_object_foreach(resources, name, amount) {
        int resource = machine_ensure_resource(machine, name);
        if (resource < 0)
            return error_say(err, resource, "more resources than the limit of %d", RESOURCES_MAX);
        request_set_amount(request, (size_t)resource, (uint64_t)json_integer_value(amount));
    }
    return 0;
}

static int add_job(struct workload *workload, const json_t *job, uint64_t now_usec, struct allot_error *err)
{
    /* No queue had a say in it. */
    if (json_object_get(job, "pool"))
        return 0;

    auto_free char *user = must_format("%" PRIu64, json_number_at(job, "uid"));
    struct arrival arrival = {
        .submitted_usec = json_number_at(job, "submitted_usec"),
        .duration_usec =
            usec_between(json_number_at(job, "started_usec"), json_number_at(job, "ended_usec") ?: now_usec),
        .time_limit_usec = json_number_at(job, "time_limit_usec"),
        .priority = (int)json_integer_value(json_object_get(job, "priority")),
        .no_borrow = json_is_true(json_object_get(job, "no_borrow")),
    };

    int r = read_request(&workload->machine, json_object_get(job, "resources"), &arrival.request, err);
    if (r == 0)
        r = workload_add(workload, &arrival, user, json_text_at(job, "queue"), err);
    request_done(&arrival.request);
    return r;
}

int history_add_jobs(struct workload *workload, const json_t *jobs, uint64_t now_usec,
                     struct allot_error *err)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < json_array_size(jobs); i++)
        if (json_number_at(json_array_get(jobs, i), "started_usec"))
            r = add_job(workload, json_array_get(jobs, i), now_usec, err);
        else
            workload->n_skipped++;
    return r;
}
