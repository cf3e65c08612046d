#include "model/job.h"

#include "base/alloc.h"
#include "base/clock.h"

uint64_t request_amount(const struct request *request, size_t resource)
{
    VECTOR_FOREACH(const struct demand, demand, &request->demands)
        if (demand->resource == resource)
            return demand->amount;
    return 0;
}

void request_set_amount(struct request *request, size_t resource, uint64_t amount)
{
    struct buffer demands = {0};

    VECTOR_FOREACH(const struct demand, demand, &request->demands)
        if (demand->resource < resource)
            buffer_append(&demands, demand, sizeof *demand);
    if (amount > 0)
        buffer_append(&demands, &(struct demand){resource, amount}, sizeof(struct demand));
    VECTOR_FOREACH(const struct demand, demand, &request->demands)
        if (demand->resource > resource)
            buffer_append(&demands, demand, sizeof *demand);
    buffer_clear(&request->demands);
    request->demands = demands;
}

void request_copy(struct request *to, const struct request *from)
{
    buffer_assign(&to->demands, from->demands.data, from->demands.size);
    buffer_assign(&to->pins, from->pins.data, from->pins.size);
    to->implied_vcore = from->implied_vcore;
    buffer_assign(&to->conditions, from->conditions.data, from->conditions.size);
    to->spread = from->spread;
    buffer_assign(&to->bitstream, from->bitstream.data, from->bitstream.size);
}

void request_done(struct request *request)
{
    buffer_clear(&request->demands);
    buffer_clear(&request->pins);
    buffer_clear(&request->conditions);
    buffer_clear(&request->bitstream);
}

uint64_t request_pinned(const struct request *request, const struct machine *machine, size_t resource)
{
    uint64_t count = 0;

    STRINGS_FOREACH(id, &request->pins) {
        const struct device *device = machine_device(machine, id);
        count += device && device->resource == resource;
    }
    return count;
}

uint64_t request_share(const struct request *request, const struct machine *machine, size_t resource)
{
    uint64_t amount = request_amount(request, resource);

    return amount > 0 && amount < machine->resources[resource].unit ? amount : WHOLE_DEVICE;
}

uint64_t request_unpinned(const struct request *request, const struct machine *machine, struct demand need)
{
    uint64_t unit = machine->resources[need.resource].unit, count = (need.amount + unit - 1) / unit;
    uint64_t pinned = request_pinned(request, machine, need.resource);

    return count > pinned ? count - pinned : 0;
}

uint64_t job_time_limit_grace_usec(const struct job *job)
{
    uint64_t spare_usec = usec_between(job->started_usec + job->time_limit_usec, job->must_end_usec);

    return job->passed_job && spare_usec < DEFAULT_GRACE_USEC ? spare_usec : DEFAULT_GRACE_USEC;
}

uint64_t job_stop_by_usec(const struct job *job, uint64_t now_usec)
{
    uint64_t by_grace = now_usec + job->grace_usec,
             by_limit = job->started_usec + job->time_limit_usec + job_time_limit_grace_usec(job);

    return job->time_limit_usec && by_limit < by_grace ? by_limit : by_grace;
}

struct job job_like(const struct job *job)
{
    struct job like = {.kind = job->kind,
                       .uid = job->uid,
                       .priority = job->priority,
                       .no_borrow = job->no_borrow,
                       .terminal = job->terminal,
                       .retries = job->retries,
                       .time_limit_usec = job->time_limit_usec,
                       .exit_code = NO_EXIT_CODE};

    text_assign(&like.name, job->name);
    text_assign(&like.queue, job->queue);
    request_copy(&like.request, &job->request);
    buffer_append(&like.denied_nodes, job->denied_nodes.data, job->denied_nodes.size);
    return like;
}

void job_done(struct job *job)
{
    request_done(&job->request);
    free(job->name);
    free(job->pool);
    free(job->queue);
    free(job->reason);
    free(job->warning);
    buffer_clear(&job->dependencies);
    free(job->witness);
    buffer_clear(&job->devices);
    buffer_clear(&job->held);
    buffer_clear(&job->runtime_env);
    buffer_clear(&job->runtime_nodes);
    buffer_clear(&job->denied_nodes);
    *job = (struct job){0};
}

void job_command_done(struct job_command *command)
{
    buffer_clear(&command->argv);
    buffer_clear(&command->environment);
    buffer_clear(&command->credentials);
    free(command->directory);
    free(command->output);
    free(command->token);
    buffer_clear(&command->task_ranges);
    buffer_clear(&command->task_lines);
    *command = (struct job_command){0};
}
