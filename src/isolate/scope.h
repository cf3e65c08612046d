#pragma once

#include "base/error.h"

#include <sys/types.h>

/* Asks systemd for a scope, with its cgroup delegated to us, and returns when `keeper` is inside. systemd
 * rewrites cgroups that it owns and kills a unit's processes with it; jobs in a scope of their own escape
 * both. */
int scope_start(pid_t keeper, struct allot_error *err);
