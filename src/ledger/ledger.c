#include "ledger/ledger.h"

#include <assert.h>
#include <inttypes.h>

void ledger_charge(struct machine *machine, const struct request *request)
{
    VECTOR_FOREACH(const struct demand, demand, &request->demands)
        machine->resources[demand->resource].used += demand->amount;
}

void ledger_refund(struct machine *machine, const struct request *request)
{
    VECTOR_FOREACH(const struct demand, demand, &request->demands) {
        assert(machine->resources[demand->resource].used >= demand->amount);
        machine->resources[demand->resource].used -= demand->amount;
    }
}

static void add_holding(struct machine *machine, const struct job *job, const char *id)
{
    struct device *device = machine_device(machine, id);
    assert(device);

    struct holding holding = {job->id, request_share(&job->request, machine, device->resource)};
    assert(device->held_share + holding.share <= WHOLE_DEVICE && !device->releasing);
    buffer_append(&device->holdings, &holding, sizeof holding);
    device->held_share += holding.share;
    device->holder = device->holder ?: job->id;
}

static void remove_holding(struct device *device, uint64_t job_id)
{
    struct holding *holdings = (void *)device->holdings.data;
    size_t count = device->holdings.size / sizeof *holdings, at = 0;

    while (at < count && holdings[at].job_id != job_id)
        at++;
    assert(at < count);
    device->held_share -= holdings[at].share;
    memmove(holdings + at, holdings + at + 1, (count - at - 1) * sizeof *holdings);
    device->holdings.size -= sizeof *holdings;
    device->holder = count > 1 ? holdings[0].job_id : 0;
    device->releasing = false;
}

void ledger_take(struct machine *machine, struct job *job, const struct buffer *ids)
{
    STRINGS_FOREACH(id, ids) {
        add_holding(machine, job, id);
        strings_add(&job->held, id);
    }
}

void ledger_begin_release(struct machine *machine, const struct buffer *ids)
{
    STRINGS_FOREACH(id, ids) {
        struct device *device = machine_device(machine, id);

        device->releasing = device->holdings.size == sizeof(struct holding);
    }
}

void ledger_give_back(struct machine *machine, struct job *job, const struct buffer *ids)
{
    assert(ids != &job->held);
    STRINGS_FOREACH(id, ids) {
        remove_holding(machine_device(machine, id), job->id);
        strings_remove(&job->held, id);
    }
}

int ledger_readopt(struct machine *machine, const struct job *job, struct allot_error *err)
{
    STRINGS_FOREACH(id, &job->held) {
        const struct device *device = machine_device(machine, id);

        if (!device ||
            device->held_share + request_share(&job->request, machine, device->resource) > WHOLE_DEVICE)
            return error_say(err, EBUSY, "job %" PRIu64 " holds device %s, which is %s", job->id, id,
                             device ? "held by another job too" : "not recorded");
    }
    STRINGS_FOREACH(id, &job->held)
        add_holding(machine, job, id);
    return 0;
}
