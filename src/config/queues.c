#include "config/queues.h"

#include "base/clock.h"
#include "config/accounts.h"
#include "config/shares.h"
#include "model/state.h"

#define QUEUES_MAX 4096
#define QUEUE_DEPTH_MAX 12
#define QUEUE_NAME_MAX 64
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789_-"
#define DEFAULT_PREEMPTION_GRACE_USEC (30 * USEC_PER_SEC)

struct queue_reader {
    struct policy *policy;
    struct queue_spec *spec;
    size_t depth;
    const yaml_node_t *children;
    bool has_default_time;
};

/* The index of the value among `choices`, which end in NULL. */
static int read_choice(struct document *document, const char *key, const yaml_node_t *node,
                       const char *const *choices)
{
    auto_buffer struct buffer listed = {0};
    const char *text;
    int r = document_text(document, node, key, &text);

    for (int i = 0; r == 0 && choices[i]; i++) {
        if (strcasecmp(text, choices[i]) == 0)
            return i;
        buffer_printf(&listed, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    return r < 0 ? r : document_reject(document, node, "%s is %s, not '%s'", key, buffer_text(&listed), text);
}

static int read_number_setting(struct document *document, const char *key, const yaml_node_t *key_node,
                               const yaml_node_t *value, struct queue_spec *spec)
{
    const struct {
        const char *key;
        number_parser *parse;
        uint64_t *value;
    } settings[] = {
        {"max-running", parse_count, &spec->max_running},
        {"max-waiting", parse_count, &spec->max_waiting},
        {"user-max-running", parse_count, &spec->rules.user_max_running},
        {"user-max-waiting", parse_count, &spec->rules.user_max_waiting},
        {"default-time", parse_duration, &spec->rules.default_time_usec},
        {"max-time", parse_duration, &spec->rules.max_time_usec},
        {"reorder", parse_duration, &spec->rules.reorder_usec},
        {"book-ahead", parse_duration, &spec->rules.book_ahead_usec},
        {"half-life", parse_duration, &spec->rules.half_life_usec},
    };

    for (size_t i = 0; i < sizeof settings / sizeof settings[0]; i++)
        if (strcmp(key, settings[i].key) == 0)
            return document_number(document, value, key, settings[i].parse, settings[i].value);
    return document_reject(
        document, key_node,
        "unknown key '%s'; expected capacity, maximum, queues, submit, admins, program, state, order, "
        "half-life, reorder, book-ahead, "
        "default-time, max-time, max-running, max-waiting, user-limit, user-max-running or user-max-waiting",
        key);
}

static int read_setting(struct document *document, const char *key, const yaml_node_t *key_node,
                        const yaml_node_t *value, void *userdata)
{
    struct queue_reader *reader = userdata;
    struct queue_spec *spec = reader->spec;
    int r = 0;

    reader->has_default_time |= strcmp(key, "default-time") == 0;
    if (strcmp(key, "capacity") == 0)
        return read_shares(document, value, key, &spec->capacity);
    if (strcmp(key, "maximum") == 0)
        return read_shares(document, value, key, &spec->maximum);
    if (strcmp(key, "user-limit") == 0)
        return read_shares(document, value, key, &spec->user_limit);
    if (strcmp(key, "submit") == 0)
        return read_acl(document, value, key, &spec->submit);
    if (strcmp(key, "program") == 0)
        return read_acl(document, value, key, &spec->program);
    if (strcmp(key, "admins") == 0)
        return read_acl(document, value, key, &spec->admins);

    if (strcmp(key, "queues") == 0) {
        reader->children = value;
    } else if (strcmp(key, "order") == 0) {
        r = read_choice(document, key, value, (const char *[]){"fifo", "priority", "fair", NULL});
        spec->rules.order = r < 0 ? ORDER_FIFO : (enum queue_order)r;
    } else if (strcmp(key, "state") == 0) {
        r = read_choice(document, key, value, (const char *[]){"running", "stopped", NULL});
        spec->rules.stopped |= r == 1;
    } else {
        r = read_number_setting(document, key, key_node, value, spec);
    }
    return r < 0 ? r : 0;
}

static int read_queue(struct document *document, const char *name, const yaml_node_t *key_node,
                      const yaml_node_t *value, void *userdata)
{
    const struct queue_reader *outer = userdata;
    struct policy *policy = outer->policy;

    if (name[strspn(name, NAME_LETTERS)] || strlen(name) > QUEUE_NAME_MAX)
        return document_reject(document, key_node,
                               "'%s' is not a queue name: use up to %d letters, digits, '_' and '-', "
                               "and nest queues under 'queues'",
                               name, QUEUE_NAME_MAX);
    if (outer->depth == QUEUE_DEPTH_MAX || policy->queues.size > QUEUES_MAX * sizeof(struct queue_spec *))
        return document_reject(document, key_node, "past the limit of %d queues, nested %d deep", QUEUES_MAX,
                               QUEUE_DEPTH_MAX);

    struct queue_spec *spec = policy_add_queue(policy, outer->spec, name);
    struct queue_reader reader = {policy, spec, outer->depth + 1};
    spec->line = node_line(key_node);

    /* Its own settings first, wherever they stand, since its children inherit them. */
    document->subject = queue_spec_label(spec);
    int r = document_visit_mapping(document, value, "a queue", read_setting, &reader);
    if (!reader.has_default_time && spec->rules.max_time_usec &&
        spec->rules.default_time_usec > spec->rules.max_time_usec)
        spec->rules.default_time_usec = 0;
    if (r == 0)
        r = document_visit_mapping(document, reader.children, "queues", read_queue, &reader);
    document->subject = outer->spec->parent ? queue_spec_label(outer->spec) : NULL;
    return r;
}

int read_queues(struct document *document, const yaml_node_t *node, struct policy *policy)
{
    struct queue_reader reader = {policy, policy_add_queue(policy, NULL, ROOT_QUEUE)};
    int r = document_visit_mapping(document, node, "queues", read_queue, &reader);

    if (r == 0 && !reader.spec->has_children)
        policy_add_queue(policy, reader.spec, DEFAULT_QUEUE)->capacity.every = reader.spec->capacity.every;
    return r;
}

static int read_grace(struct document *document, const char *key, const yaml_node_t *key_node,
                      const yaml_node_t *value, void *userdata)
{
    if (strcmp(key, "grace") != 0)
        return document_reject(document, key_node, "unknown key '%s'; expected grace", key);
    return document_number(document, value, key, parse_duration, userdata);
}

int read_preemption(struct document *document, const yaml_node_t *node, struct policy *policy)
{
    /* Left blank, as when its line is commented out, it must not start ending jobs. */
    policy->preempts = node && node->type == YAML_MAPPING_NODE;
    policy->grace_usec = DEFAULT_PREEMPTION_GRACE_USEC;
    return document_visit_mapping(document, node, "preemption", read_grace, &policy->grace_usec);
}
