/* The daemon's settings, checked as far as they can be without asking the plugins. */
#pragma once

#include "base/buffer.h"
#include "model/resource.h"

#define PLUGINS_MAX 64

struct plugin_option {
    char *name;
    size_t line;
    struct buffer values; /* strings */
};

struct plugin_entry {
    char *name;
    char *key;   /* the name, numbered if several entries share it */
    char *path;  /* of the shared object */
    size_t line; /* 0: not in the config, but tried because the config lists no devices */
    uint64_t timeout_usec;
    uint64_t interval_usec;
    struct buffer options; /* of struct plugin_option */
};

struct config {
    char *path; /* NULL if there is no file */
    char *directory;
    struct plugin_entry plugins[PLUGINS_MAX];
    size_t n_plugins;
    struct amounts resources;
    size_t resources_line;
    struct buffer admin_users;  /* of uid_t */
    struct buffer admin_groups; /* of gid_t */
    bool advisory;
};

/* With no `path`, the defaults. Call config_done even after a failure. */
int config_load(struct config *config, const char *path, const char *plugin_directory,
                struct allot_error *err);
void config_done(struct config *config);
