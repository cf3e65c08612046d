/* Devices set aside for another scheduler, and whom allotd trusts to run YARN's containers. */
#pragma once

#include "config/document.h"
#include "model/machine.h"

#define YARN_POOL "yarn"

struct device_pool {
    char name[POOL_NAME_MAX];
    struct buffer devices; /* strings: ids and names */
    bool takes_all;        /* that no other pool names */
};

struct yarn_settings {
    bool is_set;
    uint32_t node_manager_uid;
    uint64_t min_user_id;
    /* Strings, all four. */
    struct buffer local_dirs, log_dirs;
    struct buffer banned_users, allowed_system_users;
};

/* `pools` is of struct device_pool. */
int read_pools(struct document *document, const yaml_node_t *node, struct buffer *pools);
void pools_clear(struct buffer *pools);
const struct device_pool *pools_find(const struct buffer *pools, const char *name);
/* NULL for a device that is left to local jobs. */
const struct device_pool *pools_holding(const struct buffer *pools, const struct device *device);
bool pool_word_names(const char *word, const struct device *device);

int read_yarn(struct document *document, const yaml_node_t *node, struct yarn_settings *settings);
void yarn_settings_done(struct yarn_settings *settings);
