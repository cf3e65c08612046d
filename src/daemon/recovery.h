#pragma once

#include "daemon/daemon.h"

/* Reconciles the store with the shims, their records and the cgroups, before anything is scheduled. */
int recovery_run(struct daemon *daemon, struct allot_error *err);
