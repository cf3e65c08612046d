/* Where an instance keeps its files, and where allot's programs find each other. */
#pragma once

#include "base/error.h"

#include <limits.h>

#define DAEMON_PROGRAM "sbin/allotd"
#define FULL_CLIENT_PROGRAM "libexec/allot/allot-full"
#define PLAN_CLIENT_PROGRAM "libexec/allot/allot-plan"
#define PLUGIN_CHECK_PROGRAM "libexec/allot/allot-plugin-check"
#define WEB_PROGRAM "libexec/allot/allot-web"
#define TOP_PROGRAM "libexec/allot/allot-top"
#define COMPLETE_PROGRAM "libexec/allot/allot-complete"
#define SHIM_PROGRAM "libexec/allot/allot-shim"
#define PLUGIN_HOST_PROGRAM "libexec/allot/allot-plugin-host"
#define INTAKE_PROGRAM "libexec/allot/allot-intake"
#define CONTAINER_PROGRAM "libexec/allot/allot-container"
#define GATE_PROGRAM "libexec/allot/allot-gate"
#define YARN_AGENT_PROGRAM "libexec/allot/allot-yarn-agent"
#define YARN_CLIENT_PROGRAM "libexec/allot/allot-yarn"
#define PLUGIN_DIRECTORY "libexec/allot/plugins"

/* What allotd exits with when another daemon already has its state. */
#define EXIT_ALREADY_RUNNING 3

struct places {
    char config[PATH_MAX];
    char state[PATH_MAX];
    char socket[PATH_MAX];
};

void places_of_system(struct places *ret_places);
/* The calling user's own instance on this host. */
int places_of_user(struct places *ret_places, struct allot_error *err);

/* True even while the system's daemon is down. */
bool system_is_installed(void);

/* A path under the prefix that the running program was installed in. */
int installed_path(const char *relative, char ret_path[PATH_MAX], struct allot_error *err);
