/* Has the plugins look again when the kernel adds or removes a device, rather than at their next check. Until
 * they have, a new device that no guard covers is open to every job. */
#pragma once

#include "daemon/daemon.h"

/* Where the kernel will not tell us, as in some containers, the checks remain. */
void hotplug_listen(struct daemon *daemon);
