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

/* A NULL reason resumes it. */
void inventory_set_drain(struct daemon *daemon, struct device *device, const char *reason);

/* Drops the obsolete devices that no job holds, and brings the jobs' filters up to date. */
void inventory_settle(struct daemon *daemon);

/* A plugin may not report a resource that the config counts by itself. */
int inventory_check_resource(const struct config *config, const struct plugin *plugin,
                             struct allot_error *err);
/* That, for every plugin with devices; and that the queues name no unknown resource. */
int inventory_check_config(const struct daemon *daemon, const struct config *config, struct allot_error *err);
