/* The nodes in /dev/nvidia-caps. The right to open one is the right to use a MIG instance, or to manage them.
 */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

#define CAPABILITY_MINORS 8192

struct capabilities {
    int major;   /* -1 unless the driver is loaded */
    char *table; /* may be NULL */
};

int capabilities_major(const char *proc);

/* The table has every instance that there could be, so it stays right as they come and go. */
struct capabilities capabilities_read(const char *proc);
void capabilities_done(struct capabilities *capabilities);

/* The minor for a name such as "gpu2/gi7/access", or -1. The 2 is the GPU's minor, not its index. */
int capabilities_find(const struct capabilities *capabilities, const char *name);

/* Sets the flag of each minor that belongs to an instance of the GPU with this minor. */
void capabilities_mark_gpu(const struct capabilities *capabilities, unsigned gpu_minor,
                           bool flags[CAPABILITY_MINORS]);
