/* The `yarn` section. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/trim.h"
#include "config/accounts.h"
#include "config/pools.h"

/* As in Hadoop's own executor. */
#define DEFAULT_MIN_USER_ID 1000
static const char default_banned_users[] = "yarn\0mapred\0hdfs\0bin";

/* With commas too, since these are copied from Hadoop's files. */
static int read_words(struct document *document, const char *key, const yaml_node_t *node,
                      struct buffer *words)
{
    auto_buffer struct buffer lists = {0};
    int r = document_texts(document, node, key, &lists);

    buffer_clear(words);
    STRINGS_FOREACH(list, &lists) {
        auto_free char *copy = must(strdup(list));

        for (char *rest = copy; rest;) {
            const char *word = trim(strsep(&rest, ","), " ");
            if (*word)
                strings_add(words, word);
        }
    }
    return r;
}

static int read_directories(struct document *document, const char *key, const yaml_node_t *node,
                            struct buffer *directories)
{
    auto_buffer struct buffer words = {0};
    int r = read_words(document, key, node, &words);

    STRINGS_FOREACH(word, &words) {
        auto_free char *copy = must(strdup(word + (strncmp(word, "file:", 5) == 0 ? 5 : 0)));
        auto_buffer struct buffer path = {0};
        bool is_plain = copy[0] == '/' && !strchr(copy, '%');

        for (char *rest = copy; rest;) {
            const char *part = strsep(&rest, "/");

            is_plain &= strcmp(part, "..") != 0;
            if (*part && strcmp(part, ".") != 0)
                buffer_printf(&path, "/%s", part);
        }
        if (!is_plain || path.size == 0)
            return document_reject(document, node,
                                   "%s: '%s' must be an absolute path below the root, with no '..' or '%%'",
                                   key, word);
        strings_add(directories, path.data);
    }
    return r;
}

static int read_user(struct document *document, const yaml_node_t *node, struct yarn_settings *settings)
{
    const char *name;
    int r = document_text(document, node, "user", &name);

    /* One that is unknown matches no caller. */
    settings->is_set = true;
    settings->node_manager_uid = UINT32_MAX;
    if (r == 0)
        r = read_account(document, node, name, false, &settings->node_manager_uid);
    return r < 0 ? r : 0;
}

static int read_setting(struct document *document, const char *key, const yaml_node_t *key_node,
                        const yaml_node_t *value, void *userdata)
{
    struct yarn_settings *settings = userdata;

    if (strcmp(key, "user") == 0)
        return read_user(document, value, settings);
    if (strcmp(key, "local-dirs") == 0)
        return read_directories(document, key, value, &settings->local_dirs);
    if (strcmp(key, "log-dirs") == 0)
        return read_directories(document, key, value, &settings->log_dirs);
    if (strcmp(key, "min-user-id") == 0)
        return document_number(document, value, key, parse_count, &settings->min_user_id);
    if (strcmp(key, "banned-users") == 0)
        return read_words(document, key, value, &settings->banned_users);
    if (strcmp(key, "allowed-system-users") == 0)
        return read_words(document, key, value, &settings->allowed_system_users);
    return document_reject(document, key_node,
                           "unknown key '%s'; expected user, local-dirs, log-dirs, min-user-id, banned-users "
                           "or allowed-system-users",
                           key);
}

int read_yarn(struct document *document, const yaml_node_t *node, struct yarn_settings *settings)
{
    settings->min_user_id = DEFAULT_MIN_USER_ID;
    buffer_append(&settings->banned_users, default_banned_users, sizeof default_banned_users);

    int r = document_visit_mapping(document, node, "yarn", read_setting, settings);
    if (r == 0 && (!settings->is_set || settings->local_dirs.size == 0 || settings->log_dirs.size == 0))
        return document_reject(document, node,
                               "yarn needs the NodeManager's 'user', 'local-dirs' and 'log-dirs'");
    return r;
}

void yarn_settings_done(struct yarn_settings *settings)
{
    buffer_clear(&settings->local_dirs);
    buffer_clear(&settings->log_dirs);
    buffer_clear(&settings->banned_users);
    buffer_clear(&settings->allowed_system_users);
}
