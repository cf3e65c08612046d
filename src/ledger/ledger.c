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

static void hand_over(struct machine *machine, const char *id, uint64_t from, uint64_t to)
{
    struct device *device = machine_device(machine, id);

    assert(device && device->holder == from);
    device->holder = to;
    device->releasing = false;
}

void ledger_take(struct machine *machine, struct job *job, const struct buffer *ids)
{
    STRINGS_FOREACH(id, ids) {
        hand_over(machine, id, 0, job->id);
        strings_add(&job->held, id);
    }
}

void ledger_begin_release(struct machine *machine, const struct buffer *ids)
{
    STRINGS_FOREACH(id, ids)
        machine_device(machine, id)->releasing = true;
}

void ledger_give_back(struct machine *machine, struct job *job, const struct buffer *ids)
{
    assert(ids != &job->held);
    STRINGS_FOREACH(id, ids) {
        hand_over(machine, id, job->id, 0);
        strings_remove(&job->held, id);
    }
}

int ledger_readopt(struct machine *machine, const struct job *job, struct allot_error *err)
{
    STRINGS_FOREACH(id, &job->held) {
        const struct device *device = machine_device(machine, id);

        if (!device || device->holder)
            return error_say(err, EBUSY, "job %" PRIu64 " holds device %s, which is %s", job->id, id,
                             device ? "held by another job too" : "not recorded");
    }
    STRINGS_FOREACH(id, &job->held)
        hand_over(machine, id, 0, job->id);
    return 0;
}
