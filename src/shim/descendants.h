#pragma once

/* Signals every process below this one. For jobs that have no cgroup: the shim is their subreaper, so even
 * those that fork twice stay below it. */
void signal_descendants(int number);
