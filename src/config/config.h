/* The daemon's settings, checked as far as they can be without asking the plugins. */
#pragma once

#include "base/buffer.h"
#include "config/pools.h"
#include "config/watch.h"
#include "model/policy.h"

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
    uint64_t program_timeout_usec;
    struct buffer cleanup; /* strings: the command that is run on a device between holders, if any */
    uint64_t cleanup_timeout_usec;
    bool cleanup_keeps_bitstream;
    struct buffer options; /* of struct plugin_option */
};

struct config {
    char *path; /* NULL if there is no file */
    char *directory;
    struct plugin_entry plugins[PLUGINS_MAX];
    size_t n_plugins;
    struct amounts resources;
    size_t resources_line;
    struct acl admins;
    struct policy policy;
    struct buffer pools; /* of struct device_pool */
    struct yarn_settings yarn;
    uint64_t history_keep_usec; /* 0: the default; USEC_NEVER: for ever */
    struct outsider_settings outsiders;
    struct idle_settings idle;
    struct buffer notes; /* strings, each with its file and line */
    bool advisory;
};

bool plugin_entry_sets(const struct plugin_entry *entry, const char *option_name);

/* With no `path`, the defaults. Call config_done even after a failure. */
int config_load(struct config *config, const char *path, const char *plugin_directory,
                struct allot_error *err);
void config_done(struct config *config);
void config_free(struct config *config);

/* Including the pools and the level of isolation: all that only a restart can change. */
bool config_has_same_devices(const struct config *a, const struct config *b);
/* That the queues name no unknown resource, given the names of those that the plugins provide. */
int config_check_resources(const struct config *config, const struct buffer *of_plugins,
                           struct allot_error *err);
