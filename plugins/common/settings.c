#include "common/settings.h"

#include "base/alloc.h"
#include "base/units.h"

#include <stdlib.h>
#include <string.h>

int setting_text(const struct allot_host *host, const char *name, const char *fallback, const char **ret_text,
                 struct allot_error *err)
{
    const char *const *values = host->option(host, name);

    if (values && (!values[0] || !values[0][0] || values[1]))
        return host->reject_option(host, name, err, "%s takes one value", name);
    *ret_text = values ? values[0] : fallback;
    return 0;
}

int setting_flag(const struct allot_host *host, const char *name, bool fallback, bool *ret_flag,
                 struct allot_error *err)
{
    const char *text = fallback ? "true" : "false";
    int r = setting_text(host, name, text, &text, err);

    if (r == 0 && parse_flag(text, ret_flag, err) < 0)
        return host->reject_option(host, name, err, "%s is true or false, not '%s'", name, text);
    return r;
}

static int read_path(const struct allot_host *host, const char *name, const char *path, bool is_program,
                     char **ret_path, struct allot_error *err)
{
    int r = setting_text(host, name, path, &path, err);
    if (r < 0)
        return r;

    if (path && path[0] != '/' && (!is_program || strchr(path, '/')))
        *ret_path = must_format("%s/%s", host->config_dir, path);
    else
        *ret_path = path ? must(strdup(path)) : NULL;
    return 0;
}

int setting_path(const struct allot_host *host, const char *name, const char *fallback, char **ret_path,
                 struct allot_error *err)
{
    return read_path(host, name, fallback, false, ret_path, err);
}

int setting_program(const struct allot_host *host, const char *name, const char *fallback, char **ret_program,
                    struct allot_error *err)
{
    return read_path(host, name, fallback, true, ret_program, err);
}

int roots_read(const struct allot_host *host, struct roots *roots, struct allot_error *err)
{
    *roots = (struct roots){0};

    int r = setting_path(host, "dev", "/dev", &roots->dev, err);
    if (r == 0)
        r = setting_path(host, "proc", "/proc", &roots->proc, err);
    return r < 0 ? r : setting_path(host, "sys", "/sys", &roots->sys, err);
}

void roots_done(struct roots *roots)
{
    free(roots->dev);
    free(roots->proc);
    free(roots->sys);
}
