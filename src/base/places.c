#include "base/places.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#define SYSTEM_CONFIG "/etc/allot/config.yaml"
#define SYSTEM_STATE "/var/lib/allot"
#define SYSTEM_RUNTIME "/run/allot"

void places_of_system(struct places *ret_places)
{
    snprintf(ret_places->config, PATH_MAX, SYSTEM_CONFIG);
    snprintf(ret_places->state, PATH_MAX, SYSTEM_STATE);
    snprintf(ret_places->socket, PATH_MAX, SYSTEM_RUNTIME "/allot.sock");
}

bool system_is_installed(void)
{
    return access(SYSTEM_RUNTIME, F_OK) == 0 || access(SYSTEM_STATE, F_OK) == 0 ||
           access(SYSTEM_CONFIG, F_OK) == 0;
}

static bool xdg_path(const char *variable, const char *under_home, const char *name, const char *suffix,
                     char ret_path[PATH_MAX])
{
    const char *base = getenv(variable);

    if (base && base[0] == '/')
        under_home = "";
    else
        base = getenv("HOME");
    return base && base[0] == '/' &&
           snprintf(ret_path, PATH_MAX, "%s%s/allot/%s%s", base, under_home, name, suffix) < PATH_MAX;
}

int places_of_user(struct places *ret_places, struct allot_error *err)
{
    struct utsname host;
    char instance[sizeof host.nodename + 16];

    /* Homes are often shared between machines, and sudo may keep HOME, so both are in the name. The socket is
     * not under XDG_RUNTIME_DIR, which is removed at logout while jobs go on. */
    uname(&host);
    snprintf(instance, sizeof instance, "%s-%u", host.nodename, geteuid());
    if (!xdg_path("XDG_CONFIG_HOME", "/.config", "config.yaml", "", ret_places->config) ||
        !xdg_path("XDG_STATE_HOME", "/.local/state", instance, "", ret_places->state) ||
        !xdg_path("XDG_STATE_HOME", "/.local/state", instance, "/allot.sock", ret_places->socket))
        return error_say(err, EINVAL, "a private daemon needs HOME set to an absolute path");
    return 0;
}

int installed_path(const char *relative, char ret_path[PATH_MAX], struct allot_error *err)
{
    char program[PATH_MAX] = "";

    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return error_set(err, errno, "cannot find where allot is installed");

    /* Programs are in bin/ or sbin/, or one level deeper in libexec/allot/. */
    char *directory = dirname(program);
    bool is_helper = strcmp(strrchr(directory, '/') ?: "", "/allot") == 0;
    const char *prefix = dirname(is_helper ? dirname(directory) : directory);
    if (snprintf(ret_path, PATH_MAX, "%s/%s", prefix, relative) >= PATH_MAX)
        return error_set(err, ENAMETOOLONG, "cannot use %s", relative);
    return 0;
}
