#include "usage.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <sys/param.h>

#define PROCESSES_FIRST_GUESS 32
#define PROCESSES_MAX 8192

typedef nvml_status process_lister(struct nvml_device *device, unsigned *count, struct nvml_process *list);

static void add_reading(struct unit *unit, const char *name, double value)
{
    buffer_append(&unit->readings, &(struct allot_reading){name, value}, sizeof(struct allot_reading));
}

nvml_status usage_read_memory(const struct nvml *nvml, struct nvml_device *device, struct unit *unit)
{
    /* Only the second version tells what jobs use from what the driver has set aside. */
    struct nvml_memory_v2 detail = {.version = NVML_MEMORY_V2};
    nvml_status status = NVML_TRY(nvml->get_memory_v2, device, &detail);
    struct nvml_memory memory = {.total_bytes = detail.total_bytes, .used_bytes = detail.used_bytes};

    if (status != NVML_OK)
        status = nvml->get_memory(device, &memory);
    if (status == NVML_OK) {
        unit->memory_bytes = memory.total_bytes;
        add_reading(unit, "memory_used", (double)(memory.used_bytes >> 20));
    }
    return status;
}

static void add_process(struct unit *unit, const struct nvml_process *process, bool computes)
{
    struct allot_process found = {process->pid,
                                  process->used_bytes == NVML_UNKNOWN_BYTES ? 0 : process->used_bytes};

    /* One that both computes and draws is in two lists, each time with all of its memory. */
    VECTOR_FOREACH(const struct allot_process, known, &unit->processes)
        if (known->pid == found.pid)
            return;
    buffer_append(&unit->processes, &found, sizeof found);
    if (computes)
        buffer_append(&unit->users, &found.pid, sizeof found.pid);
}

static void add_processes(process_lister *list_processes, struct nvml_device *device, struct unit *unit,
                          bool computes)
{
    nvml_status status = NVML_TOO_SMALL;

    for (unsigned room = PROCESSES_FIRST_GUESS; status == NVML_TOO_SMALL && room <= PROCESSES_MAX;
         room *= 4) {
        /* Some 535 drivers write longer entries than their header declares. */
        auto_free struct nvml_process *list = must_calloc(room, 2 * sizeof *list);
        unsigned count = room;

        status = NVML_TRY(list_processes, device, &count, list);
        for (unsigned i = 0; status == NVML_OK && i < MIN(count, room); i++)
            add_process(unit, &list[i], computes);
    }
}

void usage_read_processes(const struct nvml *nvml, struct nvml_device *device, struct unit *unit)
{
    add_processes(nvml->get_compute_processes, device, unit, true);
    add_processes(nvml->get_mps_processes, device, unit, true);
    add_processes(nvml->get_graphics_processes, device, unit, false);
}

void usage_read_sensors(const struct nvml *nvml, struct gpu_facts *facts)
{
    struct nvml_utilization utilization;
    unsigned celsius, milliwatts;

    if (NVML_TRY(nvml->get_utilization, facts->handle, &utilization) == NVML_OK)
        add_reading(&facts->unit, "utilization", utilization.compute_percent);
    if (NVML_TRY(nvml->get_power, facts->handle, &milliwatts) == NVML_OK)
        add_reading(&facts->unit, "power", milliwatts / 1000.0);
    if (NVML_TRY(nvml->get_temperature, facts->handle, NVML_SENSOR_DIE, &celsius) != NVML_OK)
        return;

    /* Instances are as hot as their GPU. They do not get its power, which a sum would count many times. */
    add_reading(&facts->unit, "temperature", celsius);
    VECTOR_FOREACH(struct instance, instance, &facts->instances)
        add_reading(&instance->unit, "temperature", celsius);
}
