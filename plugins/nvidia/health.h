/* Lasting conditions, which the driver tells whenever it is asked. What it tells only once is in events.h. */
#pragma once

#include "facts.h"

void health_read(const struct nvml *nvml, struct gpu_facts *facts);
