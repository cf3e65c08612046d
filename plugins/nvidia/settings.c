#include "settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_TIMEOUT_SECONDS 3600

const char *const settings_names[] = {"dev", "sys", "probe-timeout", NULL};

static int read_scalar(const struct allot_host *host, const char *name, const char *fallback,
                       const char **ret_value, struct allot_error *err)
{
    const char *const *values = host->option(host, name);

    if (values && (!values[0] || !values[0][0] || values[1]))
        return host->reject_option(host, name, err, "%s takes one value", name);
    *ret_value = values ? values[0] : fallback;
    return 0;
}

static int read_dir(const struct allot_host *host, const char *name, const char *fallback,
                    char ret_dir[SETTINGS_DIR_SIZE], struct allot_error *err)
{
    const char *path = fallback;
    int r = read_scalar(host, name, fallback, &path, err);
    if (r < 0)
        return r;

    int length = path[0] == '/' ? snprintf(ret_dir, SETTINGS_DIR_SIZE, "%s", path)
                                : snprintf(ret_dir, SETTINGS_DIR_SIZE, "%s/%s", host->config_dir, path);
    if (length >= SETTINGS_DIR_SIZE)
        return host->reject_option(host, name, err, "the path in %s is too long", name);
    return 0;
}

static int read_seconds(const struct allot_host *host, const char *name, const char *fallback,
                        double *ret_seconds, struct allot_error *err)
{
    const char *text = fallback;
    int r = read_scalar(host, name, fallback, &text, err);
    if (r < 0)
        return r;

    char *unit;
    double seconds = strtod(text, &unit);
    if ((unit[0] && strcmp(unit, "s") != 0) || !(seconds > 0 && seconds <= MAX_TIMEOUT_SECONDS))
        return host->reject_option(host, name, err, "%s takes seconds, above 0 and up to %d, not '%s'", name,
                                   MAX_TIMEOUT_SECONDS, text);
    *ret_seconds = seconds;
    return 0;
}

int settings_read(const struct allot_host *host, struct settings *ret_settings, struct allot_error *err)
{
    struct settings settings;

    int r = read_dir(host, "dev", "/dev", settings.dev_dir, err);
    if (r == 0)
        r = read_dir(host, "sys", "/sys", settings.sys_dir, err);
    /* Well inside the daemon's deadline for the whole check, which would cost every GPU. */
    if (r == 0)
        r = read_seconds(host, "probe-timeout", "20", &settings.probe_timeout_seconds, err);
    if (r < 0)
        return r;

    *ret_settings = settings;
    return 0;
}
