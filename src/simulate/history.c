#include "simulate/history.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"

#include <inttypes.h>
#include <math.h>

static int read_request(struct machine *machine, const json_t *job, struct request *request,
                        struct allot_error *err)
{
    double share = json_number_value(json_object_get(job, "share"));
    const char *name;
    json_t *amount;

    json_object_foreach(json_object_get(job, "resources"), name, amount) {
        int resource = machine_ensure_resource(machine, name);
        if (resource < 0)
            return error_say(err, resource, "more resources than the limit of %d", RESOURCES_MAX);

        uint64_t unit = machine->resources[resource].unit;
        request_set_amount(request, (size_t)resource,
                           share > 0 && unit > 1 ? (uint64_t)lround(share * (double)unit)
                                                 : (uint64_t)json_integer_value(amount) * unit);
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
        /* A booking asked for nothing before its time. */
        .submitted_usec = json_number_at(job, "starts_usec") ?: json_number_at(job, "submitted_usec"),
        .duration_usec =
            usec_between(json_number_at(job, "started_usec"), json_number_at(job, "ended_usec") ?: now_usec),
        .time_limit_usec = json_number_at(job, "time_limit_usec"),
        .priority = (int)json_integer_value(json_object_get(job, "priority")),
        .no_borrow = json_is_true(json_object_get(job, "no_borrow")),
    };

    int r = read_request(&workload->machine, job, &arrival.request, err);
    if (r == 0)
        r = workload_add(workload, &arrival, user, json_text_at(job, "queue"), err);
    request_done(&arrival.request);
    return r;
}

int history_add_jobs(struct workload *workload, const json_t *jobs, uint64_t now_usec,
                     struct allot_error *err)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i), *tasks = json_object_get(job, "tasks");

        /* An array's tasks that started are listed as jobs of their own. */
        if (tasks)
            workload->n_skipped += json_number_at(tasks, "waiting");
        else if (json_number_at(job, "started_usec"))
            r = add_job(workload, job, now_usec, err);
        else
            workload->n_skipped++;
    }
    return r;
}
