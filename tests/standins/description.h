/*
 * The machine that the stand-in NVML plays. Every call reads the file named by $ALLOT_STANDIN_NVML, so a test
 * changes the machine by renaming another file over it. Its lines are
 *
 *     SUBJECT KEY VALUE
 *
 * SUBJECT is `driver`, a GPU's index, or INDEX.N for a MIG instance. A key that is missing is not supported.
 * A VALUE of `!15` gives that NVML error, and `!hang` blocks until the file says otherwise, after adding the
 * caller's pid to FILE.hangs. The key `state` does the same for every question about its subject.
 */
#pragma once

#include "nvidia/nvml.h"

#include <stdio.h>

#define VALUE_SIZE 4096
#define NOT_FOUND 6

struct value {
    char text[VALUE_SIZE];
};

/* An instance of -1 gives the GPU itself. */
struct nvml_device *handle_of(unsigned gpu, int instance);
unsigned gpu_of(const struct nvml_device *device);

/* A NULL device is the driver. */
nvml_status ask(const struct nvml_device *device, const char *key, struct value *ret_value);
/* The same, but it passes over a hang. */
nvml_status peek(const struct nvml_device *device, const char *key, struct value *ret_value);

/* FILE.SUFFIX, which must open. */
FILE *open_beside(const char *suffix, const char *mode);
