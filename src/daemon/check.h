#pragma once

#include "daemon/daemon.h"

/* Has each configured plugin judge its settings and look for its devices. Bad settings are errors. Missing
 * hardware is only reported, since the daemon would start without it. */
int check_plugins(struct daemon *daemon, struct allot_error *err);
