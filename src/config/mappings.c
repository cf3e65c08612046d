/* The rules that send a user's jobs to a queue. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "config/accounts.h"
#include "config/queues.h"

#define MAPPINGS_MAX 100000

static const struct {
    const char *text;
    enum matcher_kind kind;
} placeholders[] = {{"%user", MATCH_USER},
                    {"%primary_group", MATCH_PRIMARY_GROUP},
                    {"%secondary_group", MATCH_SECONDARY_GROUP}};

struct rule {
    const char *user, *group, *queue, *overrides;
};

static int read_field(struct document *document, const char *key, const yaml_node_t *key_node,
                      const yaml_node_t *value, void *userdata)
{
    struct rule *rule = userdata;
    const char **field = strcmp(key, "user") == 0       ? &rule->user
                         : strcmp(key, "group") == 0    ? &rule->group
                         : strcmp(key, "queue") == 0    ? &rule->queue
                         : strcmp(key, "override") == 0 ? &rule->overrides
                                                        : NULL;

    if (!field)
        return document_reject(document, key_node,
                               "unknown key '%s'; expected user, group, queue or override", key);
    return document_text(document, value, key, field);
}

static bool is_under(const struct queue_spec *spec, const char *parent)
{
    return !*parent || strcasecmp(spec->parent->path, parent) == 0 ||
           strcasecmp(queue_spec_label(spec->parent), parent) == 0 ||
           strcasecmp(spec->parent->name, parent) == 0;
}

/* Each queue's name is looked up as an account, so that no caller's id ever has to be looked up as a name. */
static int expand_placeholder(struct document *document, const yaml_node_t *node, const char *queue,
                              struct mapping mapping, struct policy *policy)
{
    const char *dot = strrchr(queue, '.'), *last = dot ? dot + 1 : queue;
    auto_free char *parent = must(strndup(queue, dot ? (size_t)(dot - queue) : 0));
    bool has_candidate = false;

    for (size_t i = 0; i < ELEMENTS(placeholders); i++)
        if (strcmp(last, placeholders[i].text) == 0)
            mapping.placeholder.kind = placeholders[i].kind;
    if (mapping.placeholder.kind == MATCH_EVERYONE || strchr(parent, '%'))
        return document_reject(
            document, node, "in '%s', only the last part may be %%user, %%primary_group or %%secondary_group",
            queue);

    POLICY_FOREACH_QUEUE(spec, policy) {
        if ((*spec)->has_children || !is_under(*spec, parent))
            continue;
        has_candidate = true;
        mapping.queue = *spec;
        int r = find_account((*spec)->name, mapping.placeholder.kind != MATCH_USER, &mapping.placeholder.id,
                             document->err);
        if (r < 0) {
            document_blame(document, node);
            return r;
        }
        if (r > 0)
            buffer_append(&policy->mappings, &mapping, sizeof mapping);
    }
    return has_candidate ? 0 : document_reject(document, node, "there are no queues beneath '%s'", parent);
}

static int read_rule(struct document *document, const char *key, const yaml_node_t *key_node,
                     const yaml_node_t *node, void *userdata)
{
    struct policy *policy = userdata;
    struct rule rule = {.overrides = "false"};
    size_t size_before = policy->mappings.size;

    int r = document_visit_mapping(document, node, "a mapping", read_field, &rule);
    if (r < 0)
        return r;
    if (!rule.queue || !rule.user == !rule.group)
        return document_reject(document, node, "a mapping needs a 'queue', and either a 'user' or a 'group'");
    if (size_before > MAPPINGS_MAX * sizeof(struct mapping))
        return document_reject(document, node, "the mappings come to more than the limit of %d",
                               MAPPINGS_MAX);

    struct mapping mapping = {.overrides = strcasecmp(rule.overrides, "true") == 0};
    if (!mapping.overrides && strcasecmp(rule.overrides, "false") != 0)
        return document_reject(document, node, "override is true or false, not '%s'", rule.overrides);

    const char *name = rule.user ?: rule.group + (rule.group[0] == '@');
    mapping.who.kind = strcmp(name, "*") == 0 ? MATCH_EVERYONE : rule.user ? MATCH_USER : MATCH_GROUP;
    int is_known = mapping.who.kind == MATCH_EVERYONE
                       ? 1
                       : read_account(document, node, name, !rule.user, &mapping.who.id);
    if (is_known < 0)
        return is_known;

    if (strchr(rule.queue, '%'))
        r = expand_placeholder(document, node, rule.queue, mapping, policy);
    else if (policy_find_leaf(policy, rule.queue, &mapping.queue, document->err) < 0)
        r = document_blame(document, node);
    else
        buffer_append(&policy->mappings, &mapping, sizeof mapping);

    /* Its queue has been checked all the same. */
    if (!is_known)
        policy->mappings.size = size_before;
    return r;
}

int read_mappings(struct document *document, const yaml_node_t *node, struct policy *policy)
{
    return document_visit_list(document, node, "mappings", read_rule, policy);
}
