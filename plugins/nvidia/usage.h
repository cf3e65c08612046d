/* How busy a GPU or a MIG instance is, and with what. Whatever the driver does not tell is left out. */
#pragma once

#include "facts.h"

/* Also reads the memory's size, and gives the status of that. */
nvml_status usage_read_memory(const struct nvml *nvml, struct nvml_device *device, struct unit *unit);
void usage_read_processes(const struct nvml *nvml, struct nvml_device *device, struct unit *unit);

/* For a GPU whose instances have been read. */
void usage_read_sensors(const struct nvml *nvml, struct gpu_facts *facts);
