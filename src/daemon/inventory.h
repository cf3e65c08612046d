/* Keeps the machine's devices in step with what the plugins report. */
#pragma once

#include "daemon/daemon.h"

/* The countable resources, and the devices of the last run, which stay denied and offline until
 * found again. */
int inventory_load(struct daemon *daemon, struct allot_error *err);
/* Of the countable resources, from the machine and the config. */
void inventory_set_totals(struct daemon *daemon);
int inventory_start_plugins(struct daemon *daemon, struct allot_error *err);

/* Whether any plugin's first discovery is still under way. */
bool inventory_is_discovering(const struct daemon *daemon);
/* Whether every plugin has named its resource, or failed to. */
bool inventory_is_registered(const struct daemon *daemon);
/* Whether enough is known of every plugin's devices to deny them to a job. */
bool inventory_is_guarded(const struct daemon *daemon);

/* NULL if the config no longer has it. */
struct plugin *inventory_plugin_of(const struct daemon *daemon, const struct device *device);

bool inventory_belongs_to(const struct device *device, const struct plugin *plugin);

/* What it holds is no longer known. */
void inventory_forget_bitstream(struct daemon *daemon, struct device *device);

/* Drops the obsolete devices that no job holds, and brings the jobs' filters up to date. */
void inventory_settle(struct daemon *daemon);

/* That a plugin's resource is not counted by the config, nor registered by one of these `others` too. */
int inventory_check_resource(const struct config *config, const struct plugin *plugin,
                             struct plugin *const *others, size_t n_others, struct allot_error *err);
/* That it counts no resource that has devices, and that its queues name none that is unknown. */
int inventory_check_config(const struct daemon *daemon, const struct config *config, struct allot_error *err);
