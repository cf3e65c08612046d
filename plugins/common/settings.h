/* A plugin's settings. An unset one gives the fallback, which may be NULL. */
#pragma once

#include <allot/plugin.h>

/* Borrowed for as long as the plugin is open. */
int setting_text(const struct allot_host *host, const char *name, const char *fallback, const char **ret_text,
                 struct allot_error *err);
int setting_flag(const struct allot_host *host, const char *name, bool fallback, bool *ret_flag,
                 struct allot_error *err);

/* These two are the caller's to free. A relative path starts from the config's folder, but a program's bare
 * name is left for PATH. */
int setting_path(const struct allot_host *host, const char *name, const char *fallback, char **ret_path,
                 struct allot_error *err);
int setting_program(const struct allot_host *host, const char *name, const char *fallback, char **ret_program,
                    struct allot_error *err);

/* Where the kernel's files are. With the settings of these names, a recorded machine can stand in. */
struct roots {
    char *dev;
    char *proc;
    char *sys;
};

#define ROOT_SETTINGS "dev", "proc", "sys"

/* Call roots_done even after a failure. */
int roots_read(const struct allot_host *host, struct roots *roots, struct allot_error *err);
void roots_done(struct roots *roots);
