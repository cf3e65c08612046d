/* Queue mappings: u:USER:QUEUE and g:GROUP:QUEUE. Every target is written as a full path. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "import/import.h"

struct mapper {
    struct import *import;
    const struct property *source;
    const char *rule;
    bool overrides;
    int list;
};

static bool is_placeholder(const char *part)
{
    return strcmp(part, "%user") == 0 || strcmp(part, "%primary_group") == 0 ||
           strcmp(part, "%secondary_group") == 0;
}

/* YARN lets a path start at any queue whose name is unique. */
static const struct yarn_queue *resolve(const struct import *import, const char *path)
{
    size_t length = strcspn(path, ".");
    auto_free char *first = must(strndup(path, length));
    const struct yarn_queue *start = NULL;

    if (strcmp(first, "root") == 0)
        return import_find_queue(import, path);
    YARN_QUEUES_FOREACH(queue, import)
        if (strcmp(last_part(queue->yarn_path), first) == 0) {
            if (start)
                return NULL;
            start = queue;
        }

    auto_free char *full_path = start ? must_format("%s%s", start->yarn_path, path + length) : NULL;
    return full_path ? import_find_queue(import, full_path) : NULL;
}

/* The deepest queue that exists on the way to `path`. */
static const struct yarn_queue *resolve_ancestor(const struct import *import, const char *path)
{
    auto_free char *prefix = must(strdup(path));
    const struct yarn_queue *queue = NULL;

    for (char *dot; !queue && (dot = strrchr(prefix, '.'));) {
        *dot = '\0';
        queue = resolve(import, prefix);
    }
    return queue;
}

/* Gives NULL, after a note, for a target that allot cannot express. */
static int convert_target(struct mapper *mapper, const char *target, char **ret_path)
{
    struct settings *settings = mapper->import->settings;
    const struct yarn_queue *queue = resolve(mapper->import, target);
    const struct yarn_queue *ancestor = resolve_ancestor(mapper->import, target);
    const char *leaf = last_part(target), *variable = strchr(target, '%');
    auto_free char *parent_path = must(strndup(target, leaf > target ? (size_t)(leaf - target) - 1 : 0));
    const struct yarn_queue *parent = resolve(mapper->import, parent_path);

    if (queue && !queue->first_child) {
        *ret_path = must(strdup(queue->path));
    } else if (is_placeholder(target)) {
        *ret_path = must(strdup(target));
    } else if (!queue && ancestor && ancestor->creates_children && !ancestor->first_child) {
        settings_note(settings, mapper->source, "'%s' now leads to %s itself", mapper->rule, ancestor->path);
        *ret_path = must(strdup(ancestor->path));
    } else if (variable == leaf && is_placeholder(leaf) && parent && parent->first_child) {
        *ret_path = must_format("%s.%s", parent->path, leaf);
    } else if (variable || (!queue && ancestor && ancestor->creates_children)) {
        settings_note(settings, mapper->source, "no equivalent of '%s'", mapper->rule);
        *ret_path = NULL;
    } else {
        return settings_refuse(settings, mapper->source, "in '%s', %s %s", mapper->rule, target,
                               queue ? "has children, so it takes no jobs"
                                     : "is not the name of exactly one queue");
    }
    return 0;
}

static int convert_rule(struct mapper *mapper)
{
    struct output *output = mapper->import->output;
    auto_buffer struct buffer fields = {0};

    hadoop_split(mapper->rule, ":", &fields);
    auto_free char **field = strings_array(&fields);
    if (strings_count(&fields) != 3 || (strcmp(field[0], "u") != 0 && strcmp(field[0], "g") != 0))
        return settings_refuse(mapper->import->settings, mapper->source,
                               "'%s' is not u:USER:QUEUE or g:GROUP:QUEUE", mapper->rule);

    auto_free char *path = NULL;
    int r = convert_target(mapper, field[2], &path);
    if (r < 0 || !path)
        return r;
    if (strchr("*@", field[1][0])) {
        settings_note(mapper->import->settings, mapper->source, "'%s' is left out: in YARN it matches nobody",
                      mapper->rule);
        return 0;
    }

    bool is_user = field[0][0] == 'u';
    if (!mapper->list)
        mapper->list = output_list(output, OUTPUT_ROOT, "mappings", OUTPUT_BLOCK);
    int node = output_mapping(output, mapper->list, NULL, OUTPUT_INLINE);
    output_name(output, node, is_user ? "user" : "group",
                is_user && strcmp(field[1], "%user") == 0 ? "*" : field[1]);
    output_name(output, node, "queue", path);
    if (mapper->overrides)
        output_value(output, node, "override", "true");
    return 0;
}

int import_mappings(struct import *import)
{
    struct settings *settings = import->settings;
    const struct property *format = settings_take(settings, SCHEDULER_PREFIX "mapping-rule-format");
    const struct property *override =
        settings_take(settings, SCHEDULER_PREFIX "queue-mappings-override.enable");
    struct mapper mapper = {import, settings_take(settings, SCHEDULER_PREFIX "queue-mappings"),
                            .overrides = settings_flag(settings, override, false)};

    if (format && strcmp(format->trimmed, "json") == 0) {
        settings_note(settings, format, "no equivalent: write the rules again under 'mappings'");
        if (mapper.source)
            settings_note(settings, mapper.source, "ignored, as in YARN, since the rules are in JSON");
        return 0;
    }
    if (format && strcmp(format->trimmed, "legacy") != 0)
        return settings_refuse(settings, format, "'%s' is not legacy or json", format->trimmed);
    if (!mapper.source)
        return 0;

    auto_buffer struct buffer rules = {0};
    hadoop_split(mapper.source->value, ",\n", &rules);
    STRINGS_FOREACH(rule, &rules) {
        mapper.rule = rule;
        int r = convert_rule(&mapper);
        if (r < 0)
            return r;
    }
    return 0;
}
