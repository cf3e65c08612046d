/* What the plugins for FPGA cards have in common. */
#pragma once

#include "base/buffer.h"
#include "common/settings.h"

/* Appends, with majors_add, the majors that only this plugin's cards use. */
typedef void major_lister(const struct roots *roots, struct buffer *majors);

struct fpga_driver {
    const struct allot_host *host;
    struct roots roots;
    char *tool; /* the setting, or NULL */
    major_lister *list_majors;
};

/* Reads the roots and `tool`, names the resource and guards the majors. Call fpga_driver_done even after a
 * failure. */
int fpga_driver_init(struct fpga_driver *driver, const struct allot_host *host,
                     struct allot_registry *registry, major_lister *list_majors, struct allot_error *err);
void fpga_driver_done(struct fpga_driver *driver);

/* For `discover`, since a kernel driver may have been loaded since `open`, and a card's management nodes have
 * no other protection. */
void fpga_driver_guard(const struct fpga_driver *driver, struct allot_registry *registry);

/* Leaves out repeats, and the -1 of a driver that is not loaded. */
void majors_add(struct buffer *majors, int major);

/* For `allocated`. The vendors' runtimes list every card in sysfs, so a job must pick its own by address. */
int fpga_tell_addresses(void *state, const struct allot_grant *grant, struct allot_runtime_spec *spec,
                        struct allot_error *err);
