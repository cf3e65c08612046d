#include "sched/explain.h"

#include <inttypes.h>

#define NAMED_MAX 4

static void name_holders(const struct machine *machine, size_t resource, struct buffer *text)
{
    uint64_t named[NAMED_MAX];
    size_t count = 0;

    MACHINE_FOREACH_DEVICE(device, machine) {
        bool skip = device->resource != resource || !device->holder;
        for (size_t i = 0; i < count; i++)
            skip |= named[i] == device->holder;
        if (skip)
            continue;
        if (count == NAMED_MAX) {
            buffer_printf(text, " and others");
            return;
        }
        buffer_printf(text, "%s %" PRIu64 "%s", count ? "," : "; held by job", device->holder,
                      device->releasing ? " (releasing)" : "");
        named[count++] = device->holder;
    }
}

static void describe_outage(const struct device *device, struct buffer *text)
{
    buffer_printf(text, "%s is %s (%s)", device->name, device_state_name(device),
                  device_reason(device) ?: "");
}

static void name_outages(const struct machine *machine, size_t resource, struct buffer *text)
{
    size_t count = 0;

    MACHINE_FOREACH_DEVICE(device, machine)
        if (device->resource == resource && !device_in_service(device) && count++ < NAMED_MAX) {
            buffer_printf(text, "; ");
            describe_outage(device, text);
        }
    if (count > NAMED_MAX)
        buffer_printf(text, "; and %zu more", count - NAMED_MAX);
}

void explain_obstacle(const struct machine *machine, const struct obstacle *obstacle, struct buffer *text)
{
    const char *name = machine->resources[obstacle->resource].name;
    const struct device *pin = obstacle->pin ? machine_device(machine, obstacle->pin) : NULL;
    struct short_text wanted = format_amount(name, obstacle->wanted);

    switch (obstacle->kind) {
    case OBSTACLE_NONE:
        buffer_printf(text, "about to start");
        return;
    case OBSTACLE_CLIENT_ABSENT:
        buffer_printf(text, "its client has not reconnected since the daemon restarted");
        return;
    case OBSTACLE_BEHIND:
        buffer_printf(text, "behind job %" PRIu64, obstacle->ahead);
        return;
    case OBSTACLE_KEPT:
        buffer_printf(text, "needs %s %s; what is free is kept for job %" PRIu64 ", which came first",
                      wanted.text, name, obstacle->ahead);
        return;
    case OBSTACLE_TOO_FEW_IN_SERVICE:
        buffer_printf(text, "needs %s %s, %s in service", wanted.text, name,
                      format_amount(name, obstacle->supply.in_service).text);
        name_outages(machine, obstacle->resource, text);
        return;
    case OBSTACLE_PIN_OUT_OF_SERVICE:
        if (pin)
            describe_outage(pin, text);
        else
            buffer_printf(text, "needs device %s, which the machine no longer has", obstacle->pin);
        return;
    case OBSTACLE_TOO_FEW_FREE:
        buffer_printf(text, "needs %s %s, %s of %s free", wanted.text, name,
                      format_amount(name, obstacle->supply.free).text,
                      format_amount(name, obstacle->supply.total).text);
        name_holders(machine, obstacle->resource, text);
        break;
    case OBSTACLE_PIN_HELD:
        if (pin)
            buffer_printf(text, "needs %s, held by job %" PRIu64, pin->name, pin->holder);
        break;
    }
    if (obstacle->ahead)
        buffer_printf(text, "; behind job %" PRIu64, obstacle->ahead);
}

int check_request_fits(const struct machine *machine, const struct request *request, struct allot_error *err)
{
    struct supply supply[RESOURCES_MAX];

    machine_supply(machine, supply);
    VECTOR_FOREACH(const struct demand, demand, &request->demands) {
        const char *name = machine->resources[demand->resource].name;
        uint64_t total = supply[demand->resource].total;

        if (demand->amount > total)
            return error_say(err, ERANGE, "the job asks for %s %s, but this machine has %s",
                             format_amount(name, demand->amount).text, name, format_amount(name, total).text);
    }
    return 0;
}
