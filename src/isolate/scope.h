#pragma once

#include "base/error.h"

#include <sys/types.h>

/* Asks systemd for a scope, with its cgroup delegated to us, and returns when `keeper` is inside. systemd
 * rewrites cgroups that it owns and kills a unit's processes with it; jobs in a scope of their own escape
 * both. If the unit that we run in is our own, and not a borrowed one, it is stopped before the scope. */
int scope_start(pid_t keeper, bool unit_is_ours, struct allot_error *err);
