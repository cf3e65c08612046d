/* Tells allot's own processes from outsiders, and keeps a device that an outsider uses out of service. No
 * outsider is ever signalled. */
#pragma once

#include "daemon/lookout.h"

/* `processes` is from a look that began at that steady time; see plugin-host/lookout.h. */
void outsiders_judge(struct device_watch *watch, struct device *device, const json_t *processes,
                     uint64_t looked_usec);
/* In place of that, when the look has failed. */
void outsiders_drop_ended(struct device_watch *watch, struct device *device);
void outsiders_stop_watching(struct device_watch *watch);

/* From its request to its end, a lease's process and all that it starts are allot's own. */
void outsiders_note_lease(const struct live_job *live);
void outsiders_note_lease_end(const struct live_job *live);
void outsiders_forget_old_leases(struct daemon *daemon);
void outsiders_forget_leases(struct daemon *daemon);
