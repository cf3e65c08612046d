/* `allot yarn`. */
#pragma once

#include "cli/cli.h"
#include "common/daemon.h"

struct setup_options {
    const char *gpu_name; /* to offer the GPUs under, through allot's plugin; or NULL */
    bool hadoop_fpga;
    const char *file; /* the only one to print, or NULL */
};

/* `yarn` is the reply to GetYarn. */
int setup_print(struct cli *cli, const json_t *yarn, const struct yarn_devices *devices,
                const struct setup_options *options);

/* What the Java plugin asks. It knows a device as MAJOR:MINOR. */
void plugin_print_devices(const struct yarn_devices *devices, const char *resource);
int plugin_print_choice(const struct yarn_devices *devices, const char *resource, const char *count,
                        char *const *available, bool spread, struct allot_error *err);
