#pragma once

#include <stddef.h>
#include <sys/types.h>

/* Signals every process below this one. For jobs that have no cgroup: the shim is their subreaper, so even
 * those that fork twice stay below it. The `spared`, and all below them, are left out. */
void signal_descendants(int number, const pid_t *spared, size_t n_spared);
