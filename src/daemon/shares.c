#include "daemon/shares.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "model/condition.h"

#include <inttypes.h>
#include <math.h>

uint64_t shares_memory_mib(const struct device *device, uint64_t share)
{
    return strtoull(device_attribute(device, "memory") ?: "", NULL, 10) * share / WHOLE_DEVICE;
}

/* A queue is charged before the GPU is known, so the part is that of the smallest which would do. */
static uint64_t smallest_memory_mib(const struct machine *machine, size_t gpu, const struct request *request)
{
    uint64_t least[2] = {0}; /* of whole GPUs, and of partitions */

    MACHINE_FOREACH_DEVICE(device, machine) {
        uint64_t mib = shares_memory_mib(device, WHOLE_DEVICE), *own = &least[device_is_partition(device)];

        if (device->resource == gpu && request_accepts(machine, request, device) && (!*own || mib < *own) &&
            (request_pinned(request, machine, gpu) == 0 || strings_contain(&request->pins, device->id)))
            *own = mib;
    }
    return least[0] ?: least[1];
}

int shares_apply(const struct machine *machine, double share, uint64_t memory_mib, struct request *request,
                 struct allot_error *err)
{
    int gpu = machine_find_resource(machine, RESOURCE_GPU);
    if (share == 0 && memory_mib == 0)
        return 0;
    if (share != 0 && memory_mib > 0)
        return error_say(err, EINVAL, "give a part of a GPU or an amount of its memory, not both");
    if (gpu < 0 || request_amount(request, (size_t)gpu) != WHOLE_DEVICE)
        return error_say(err, EINVAL, "a job can share only one GPU");

    /* Rounded down, so that three thirds fit. */
    double thousandths = floor(share * WHOLE_DEVICE + 1e-6);
    if (memory_mib > 0) {
        auto_free char *amount = must_format("%" PRIu64, memory_mib);

        condition_add(machine, (size_t)gpu, "memory", ">=", amount, request);
        uint64_t smallest = smallest_memory_mib(machine, (size_t)gpu, request);
        /* If there is none, admission says what the machine has. */
        thousandths = smallest ? ceil((double)memory_mib * WHOLE_DEVICE / (double)smallest) : WHOLE_DEVICE;
    }
    if (!(thousandths >= 1 && thousandths <= WHOLE_DEVICE))
        return error_say(err, EINVAL, "a part of a GPU is from 0.001 to 1");
    request_set_amount(request, (size_t)gpu, (uint64_t)thousandths);
    return 0;
}

uint64_t shares_of_job(const struct machine *machine, const struct job *job)
{
    VECTOR_FOREACH(const struct demand, demand, &job->request.demands)
        if (demand->amount < machine->resources[demand->resource].unit)
            return demand->amount;
    return 0;
}
