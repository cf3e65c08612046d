/* Declares every function with the type that the plugin expects of it. */
#pragma once

#include "nvidia/nvml.h"

#define EXPORT __attribute__((visibility("default")))
#define DECLARE(member, symbol, ...) EXPORT nvml_status symbol(__VA_ARGS__);

NVML_CALLS(DECLARE)
EXPORT const char *nvmlErrorString(nvml_status status);
