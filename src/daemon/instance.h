/* What one state directory stands for on the machine: its lock, its store and its cgroups. */
#pragma once

#include "daemon/daemon.h"

/* Only root can run jobs as others, so any other daemon is its own user's alone. */
bool instance_serves_all_users(bool is_private);

/* -EALREADY if another daemon has it. */
int instance_open(struct daemon *daemon, const char *state_directory, struct allot_error *err);
/* Decides the level of isolation. A root daemon that cannot enforce it refuses to start, unless it is private
 * or the config allows that. */
int instance_isolate(struct daemon *daemon, struct allot_error *err);
/* Makes the cgroups afresh if they have been removed, as by stopping their scope. */
void instance_repair(struct daemon *daemon);
/* Also removes the cgroups, if no job needs them. */
void instance_close(struct daemon *daemon);

int instance_teardown(struct daemon *daemon, const char *state_directory, bool force,
                      struct allot_error *err);
