/* The plugin's entry in the config. */
#pragma once

#include <allot/plugin.h>

/* Leaves room in PATH_MAX for whatever is appended. */
#define SETTINGS_DIR_SIZE 2048

struct settings {
    char dev_dir[SETTINGS_DIR_SIZE];
    char sys_dir[SETTINGS_DIR_SIZE];
    double probe_timeout_seconds;
};

extern const char *const settings_names[];

int settings_read(const struct allot_host *host, struct settings *ret_settings, struct allot_error *err);
