/* The folders and files that a container or a localizer starts with. */
#pragma once

#include "agent/agent.h"

/* That every path in the call is where it must be. Touches nothing. */
int workspace_check(struct agent *agent);

/* Both give the directory to run in, to be freed. */
int workspace_prepare_localizer(struct agent *agent, char **ret_directory);
int workspace_prepare_container(struct agent *agent, char **ret_directory);

/* Whether the NodeManager has cleared a launch's files away. That is the only sign that it has killed a
 * container which has no pid yet. */
bool workspace_is_abandoned(const struct agent *agent);

/* Writes a number to the pid file's name plus `suffix`, in one step. Returns a bare errno. */
int workspace_report(const struct agent *agent, const char *suffix, int number);

#define WORKSPACE_SCRIPT "launch_container.sh"
