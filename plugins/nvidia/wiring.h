/* What one GPU says of its surroundings: its NVLinks, CPUs and NUMA node. Errors only leave these unknown. */
#pragma once

#include "facts.h"

void wiring_read(const struct nvml *nvml, struct gpu_facts *facts);
