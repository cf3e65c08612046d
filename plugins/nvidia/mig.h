/* A GPU's MIG instances. An admin may create and destroy them at any moment, so each check lists them anew.
 */
#pragma once

#include "facts.h"

/* Fails only for what concerns the whole GPU. An instance that cannot be read is left out. */
nvml_status mig_read(const struct nvml *nvml, struct gpu_facts *facts);
