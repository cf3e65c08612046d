#include "config/config.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "config/accounts.h"
#include "config/document.h"
#include "config/history.h"
#include "config/queues.h"

#include <ctype.h>
#include <glob.h>
#include <inttypes.h>
#include <libgen.h>

/* NVML can take half a minute to wake eight GPUs. */
#define DEFAULT_TIMEOUT_USEC (60 * USEC_PER_SEC)
#define DEFAULT_INTERVAL_USEC (30 * USEC_PER_SEC)
#define DEFAULT_CHORE_TIMEOUT_USEC (600 * USEC_PER_SEC)

struct reader {
    struct config *config;
    const char *plugin_directory;
    struct buffer installed; /* strings: the plugins in that directory */
    bool has_devices;
    const yaml_node_t *queues, *mappings, *preemption;
};

static char *plugin_name_of(const char *path)
{
    const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;

    return must(strndup(file, strcspn(file, ".")));
}

static void find_installed_plugins(struct reader *reader)
{
    auto_free char *pattern = must_format("%s/*.so", reader->plugin_directory);
    glob_t found = {0};

    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        auto_free char *name = plugin_name_of(found.gl_pathv[i]);
        strings_add(&reader->installed, name);
    }
    globfree(&found);
}

bool plugin_entry_sets(const struct plugin_entry *entry, const char *option_name)
{
    VECTOR_FOREACH(const struct plugin_option, option, &entry->options)
        if (strcmp(option->name, option_name) == 0)
            return true;
    return false;
}

static struct plugin_entry *add_entry(struct config *config, size_t line)
{
    struct plugin_entry *entry = &config->plugins[config->n_plugins++];

    *entry = (struct plugin_entry){.line = line,
                                   .timeout_usec = DEFAULT_TIMEOUT_USEC,
                                   .interval_usec = DEFAULT_INTERVAL_USEC,
                                   .program_timeout_usec = DEFAULT_CHORE_TIMEOUT_USEC,
                                   .cleanup_timeout_usec = DEFAULT_CHORE_TIMEOUT_USEC};
    return entry;
}

/* Completes the last entry. Takes `path`. */
static void set_plugin(struct config *config, char *path)
{
    struct plugin_entry *entry = &config->plugins[config->n_plugins - 1];
    size_t namesakes = 0;

    entry->path = path;
    entry->name = plugin_name_of(path);
    for (const struct plugin_entry *other = config->plugins; other < entry; other++)
        namesakes += strcmp(other->name, entry->name) == 0;
    entry->key = namesakes ? must_format("%s#%zu", entry->name, namesakes + 1) : must(strdup(entry->name));
}

static int read_plugin_name(struct document *document, const yaml_node_t *node, struct reader *reader)
{
    const char *name;
    int r = document_text(document, node, "plugin", &name);
    if (r < 0)
        return r;

    if (strchr(name, '/')) {
        auto_free char *path =
            name[0] == '/' ? must(strdup(name)) : must_format("%s/%s", reader->config->directory, name);
        if (access(path, R_OK) < 0)
            return document_reject(document, node, "cannot read the plugin %s: %s", path, strerror(errno));
        set_plugin(reader->config, take_pointer(&path));
        return 0;
    }
    STRINGS_FOREACH(installed, &reader->installed)
        if (strcasecmp(installed, name) == 0) {
            set_plugin(reader->config, must_format("%s/%s.so", reader->plugin_directory, installed));
            return 0;
        }

    auto_buffer struct buffer known = {0};
    strings_join(&reader->installed, ", ", &known);
    return document_reject(document, node, "unknown plugin '%s'; installed: %s", name, buffer_text(&known));
}

static int read_period(struct document *document, const char *key, const yaml_node_t *node,
                       uint64_t *ret_usec)
{
    int r = document_number(document, node, key, parse_duration, ret_usec);

    return r < 0 || *ret_usec > 0 ? r : document_reject(document, node, "%s must be more than 0", key);
}

/* A list is a program and its arguments, and anything else a line for the shell. */
static int read_command(struct document *document, const char *key, const yaml_node_t *node,
                        struct buffer *argv)
{
    if (node->type != YAML_SEQUENCE_NODE) {
        strings_add(argv, "/bin/sh");
        strings_add(argv, "-c");
    }
    return document_texts(document, node, key, argv);
}

static int read_plugin_setting(struct document *document, const char *key, const yaml_node_t *key_node,
                               const yaml_node_t *value, void *userdata)
{
    struct reader *reader = userdata;
    struct plugin_entry *entry = &reader->config->plugins[reader->config->n_plugins - 1];

    if (strcmp(key, "plugin") == 0)
        return read_plugin_name(document, value, reader);
    if (strcmp(key, "timeout") == 0)
        return read_period(document, key, value, &entry->timeout_usec);
    if (strcmp(key, "interval") == 0)
        return read_period(document, key, value, &entry->interval_usec);
    if (strcmp(key, "program-timeout") == 0)
        return read_period(document, key, value, &entry->program_timeout_usec);
    if (strcmp(key, "cleanup-timeout") == 0)
        return read_period(document, key, value, &entry->cleanup_timeout_usec);
    if (strcmp(key, "cleanup") == 0)
        return read_command(document, key, value, &entry->cleanup);
    if (strcmp(key, "cleanup-keeps-bitstream") == 0)
        return document_flag(document, value, key, &entry->cleanup_keeps_bitstream);
    if (value->type == YAML_MAPPING_NODE)
        return document_reject(document, value, "%s takes a value or a list", key);

    struct plugin_option option = {must(strdup(key)), node_line(key_node)};
    int r = document_texts(document, value, key, &option.values);
    buffer_append(&entry->options, &option, sizeof option);
    return r;
}

static int read_plugin(struct document *document, const char *key, const yaml_node_t *key_node,
                       const yaml_node_t *value, void *userdata)
{
    struct reader *reader = userdata;
    if (reader->config->n_plugins == PLUGINS_MAX)
        return document_reject(document, value, "more entries than the limit of %d", PLUGINS_MAX);

    const struct plugin_entry *entry = add_entry(reader->config, node_line(value));
    int r = document_visit_mapping(document, value, "an entry of devices", read_plugin_setting, reader);
    if (r == 0 && !entry->path)
        return document_reject(document, value, "this entry needs a 'plugin', such as nvidia or static");
    return r;
}

static int read_resource(struct document *document, const char *key, const yaml_node_t *key_node,
                         const yaml_node_t *value, void *userdata)
{
    const char *amount;
    int r = document_text(document, value, key, &amount);
    if (r == 0 && amounts_add_text(userdata, key, amount, document->err) < 0)
        return document_blame(document, key_node);
    return r;
}

static int read_isolation(struct document *document, const yaml_node_t *node, struct config *config)
{
    const char *level;
    int r = document_text(document, node, "isolation", &level);
    if (r < 0)
        return r;

    config->advisory = strcasecmp(level, "advisory") == 0;
    if (!config->advisory && strcasecmp(level, "enforced") != 0)
        return document_reject(document, node, "isolation is 'enforced' or 'advisory', not '%s'", level);
    return 0;
}

static int read_section(struct document *document, const char *key, const yaml_node_t *key_node,
                        const yaml_node_t *value, void *userdata)
{
    struct reader *reader = userdata;

    if (strcmp(key, "devices") == 0) {
        /* Left blank, as when its entries are commented out, it must not silently leave the
         * GPUs unmanaged. */
        reader->has_devices = value->type == YAML_SEQUENCE_NODE;
        return document_visit_list(document, value, key, read_plugin, reader);
    }
    if (strcmp(key, "resources") == 0) {
        reader->config->resources_line = node_line(key_node);
        return document_visit_mapping(document, value, key, read_resource, &reader->config->resources);
    }
    if (strcmp(key, "admins") == 0)
        return read_acl(document, value, key, &reader->config->admins);
    if (strcmp(key, "pools") == 0)
        return read_pools(document, value, &reader->config->pools);
    if (strcmp(key, "yarn") == 0)
        return read_yarn(document, value, &reader->config->yarn);
    if (strcmp(key, "history") == 0)
        return read_history(document, value, &reader->config->history_keep_usec);
    if (strcmp(key, "outsiders") == 0)
        return read_outsiders(document, value, &reader->config->outsiders);
    if (strcmp(key, "idle") == 0)
        return read_idle(document, value, &reader->config->idle);
    if (strcmp(key, "isolation") == 0)
        return read_isolation(document, value, reader->config);

    const yaml_node_t **later = strcmp(key, "queues") == 0       ? &reader->queues
                                : strcmp(key, "mappings") == 0   ? &reader->mappings
                                : strcmp(key, "preemption") == 0 ? &reader->preemption
                                                                 : NULL;
    if (!later)
        return document_reject(document, key_node,
                               "unknown key '%s'; expected devices, resources, queues, mappings, preemption, "
                               "outsiders, idle, admins, history, pools, yarn or isolation",
                               key);
    *later = value;
    return 0;
}

/* `of_plugins` is NULL while it is not known. */
static int check_queues(const struct config *config, const struct buffer *of_plugins, struct allot_error *err)
{
    /* A config written for GPUs stays valid on a day when there are none. */
    static const char always[] = RESOURCE_VCORES "\0" RESOURCE_MEMORY "\0" RESOURCE_GPU "\0" RESOURCE_FPGA;
    auto_buffer struct buffer known = {0};

    buffer_append(&known, always, sizeof always);
    if (of_plugins)
        buffer_append(&known, of_plugins->data, of_plugins->size);
    for (size_t i = 0; i < config->resources.count; i++)
        strings_add(&known, config->resources.items[i].name);
    return validate_queues(config->path, &config->policy, &known, of_plugins != NULL, err);
}

static int read_policy(struct document *document, const struct reader *reader)
{
    struct policy *policy = &reader->config->policy;

    int r = read_queues(document, reader->queues, policy);
    if (r == 0)
        r = check_queues(reader->config, NULL, document->err);
    if (r == 0)
        r = read_mappings(document, reader->mappings, policy);
    return r < 0 ? r : read_preemption(document, reader->preemption, policy);
}

static int read_file(struct reader *reader, const char *path, struct allot_error *err)
{
    __attribute__((cleanup(document_done))) struct document document;
    int r = document_load(&document, path, err);
    if (r < 0)
        return r;

    auto_free char *copy = must(strdup(path));
    reader->config->path = must(strdup(path));
    reader->config->directory = realpath(dirname(copy), NULL);
    if (!reader->config->directory)
        return error_set(err, errno, "cannot find the directory of %s", path);
    document.notes = &reader->config->notes;
    r = document_visit_mapping(&document, yaml_document_get_root_node(&document.yaml), "the config",
                               read_section, reader);
    /* Containers that need no device are its jobs too. */
    if (reader->config->yarn.is_set && !pools_find(&reader->config->pools, YARN_POOL))
        buffer_append(&reader->config->pools, &(struct device_pool){YARN_POOL}, sizeof(struct device_pool));
    return r < 0 ? r : read_policy(&document, reader);
}

int config_load(struct config *config, const char *path, const char *plugin_directory,
                struct allot_error *err)
{
    struct reader reader = {config, plugin_directory};

    *config = (struct config){0};
    find_installed_plugins(&reader);

    int r = path ? read_file(&reader, path, err) : read_policy(&(struct document){.err = err}, &reader);
    STRINGS_FOREACH(name, &reader.installed)
        if (r == 0 && !reader.has_devices && config->n_plugins < PLUGINS_MAX) {
            add_entry(config, 0);
            set_plugin(config, must_format("%s/%s.so", plugin_directory, name));
        }
    buffer_clear(&reader.installed);
    return r;
}

void config_done(struct config *config)
{
    for (struct plugin_entry *entry = config->plugins; entry < config->plugins + config->n_plugins; entry++) {
        VECTOR_FOREACH(struct plugin_option, option, &entry->options) {
            free(option->name);
            buffer_clear(&option->values);
        }
        buffer_clear(&entry->options);
        buffer_clear(&entry->cleanup);
        free(entry->name);
        free(entry->key);
        free(entry->path);
    }
    free(config->path);
    free(config->directory);
    acl_done(&config->admins);
    policy_done(&config->policy);
    pools_clear(&config->pools);
    yarn_settings_done(&config->yarn);
    buffer_clear(&config->outsiders.ignored);
    buffer_clear(&config->notes);
}

void config_free(struct config *config)
{
    if (config)
        config_done(config);
    free(config);
}

static void describe_devices(const struct config *config, struct buffer *text)
{
    buffer_printf(text, "%d", config->advisory);
    VECTOR_FOREACH(const struct device_pool, pool, &config->pools) {
        buffer_printf(text, "\n%s %d ", pool->name, pool->takes_all);
        buffer_append(text, pool->devices.data, pool->devices.size);
    }
    for (const struct plugin_entry *entry = config->plugins; entry < config->plugins + config->n_plugins;
         entry++) {
        buffer_printf(text, "\n%s %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %d ", entry->path,
                      entry->timeout_usec, entry->interval_usec, entry->program_timeout_usec,
                      entry->cleanup_timeout_usec, entry->cleanup_keeps_bitstream);
        buffer_append(text, entry->cleanup.data, entry->cleanup.size);
        VECTOR_FOREACH(const struct plugin_option, option, &entry->options) {
            buffer_printf(text, "\n %s ", option->name);
            buffer_append(text, option->values.data, option->values.size);
        }
    }
}

bool config_has_same_devices(const struct config *a, const struct config *b)
{
    auto_buffer struct buffer left = {0}, right = {0};

    describe_devices(a, &left);
    describe_devices(b, &right);
    return buffer_equal(&left, right.data, right.size);
}

int config_check_resources(const struct config *config, const struct buffer *of_plugins,
                           struct allot_error *err)
{
    return check_queues(config, of_plugins, err);
}
