#include "model/policy.h"

#include "base/alloc.h"
#include "base/clock.h"

#include <stdlib.h>

#define DEFAULT_REORDER_USEC (15 * 60 * USEC_PER_SEC)
#define DEFAULT_BOOK_AHEAD_USEC (USEC_PER_SEC * 86400 * 7)
#define DEFAULT_HALF_LIFE_USEC (86400 * USEC_PER_SEC)

struct queue_spec *queue_spec_new(struct queue_spec *parent, const char *name)
{
    struct queue_spec *spec = must_calloc(1, sizeof *spec);

    spec->path = must_format("%s%s%s", parent ? parent->path : "", parent ? "." : "", name);
    spec->name = spec->path + strlen(spec->path) - strlen(name);
    spec->parent = parent;
    spec->max_running = spec->max_waiting = NO_LIMIT;
    if (parent) {
        spec->rules = parent->rules;
    } else {
        spec->capacity.every = (struct share){SHARE_PERCENT, WHOLE_PERCENT};
        spec->rules = (struct queue_rules){.half_life_usec = DEFAULT_HALF_LIFE_USEC,
                                           .book_ahead_usec = DEFAULT_BOOK_AHEAD_USEC,
                                           .reorder_usec = DEFAULT_REORDER_USEC,
                                           .user_max_running = NO_LIMIT,
                                           .user_max_waiting = NO_LIMIT};
    }
    return spec;
}

void acl_done(struct acl *acl)
{
    buffer_clear(&acl->users);
    buffer_clear(&acl->groups);
}

void queue_spec_free(struct queue_spec *spec)
{
    if (!spec)
        return;
    buffer_clear(&spec->capacity.named);
    buffer_clear(&spec->maximum.named);
    buffer_clear(&spec->user_limit.named);
    acl_done(&spec->submit);
    acl_done(&spec->admins);
    acl_done(&spec->program);
    free(spec->path);
    free(spec);
}

const char *queue_spec_label(const struct queue_spec *spec)
{
    return spec->parent ? spec->path + strlen(ROOT_QUEUE ".") : spec->path;
}

struct queue_spec *policy_add_queue(struct policy *policy, struct queue_spec *parent, const char *name)
{
    struct queue_spec *spec = queue_spec_new(parent, name);

    if (parent)
        parent->has_children = true;
    spec->position = policy->queues.size / sizeof(struct queue_spec *);
    buffer_append(&policy->queues, &spec, sizeof(struct queue_spec *));
    return spec;
}

void policy_cap_user_jobs(struct policy *policy, uint64_t most)
{
    POLICY_FOREACH_QUEUE(spec, policy)
        if ((*spec)->rules.user_max_running > most)
            (*spec)->rules.user_max_running = most;
}

void policy_done(struct policy *policy)
{
    POLICY_FOREACH_QUEUE(spec, policy)
        queue_spec_free(*spec);
    buffer_clear(&policy->queues);
    buffer_clear(&policy->mappings);
}

int policy_find_leaf(const struct policy *policy, const char *name, const struct queue_spec **ret_spec,
                     struct allot_error *err)
{
    const struct queue_spec *by_path = NULL, *by_name = NULL, *namesake = NULL;

    POLICY_FOREACH_QUEUE(spec, policy)
        if (strcasecmp((*spec)->path, name) == 0 || strcasecmp(queue_spec_label(*spec), name) == 0)
            by_path = *spec;
        else if (!(*spec)->has_children && strcasecmp((*spec)->name, name) == 0)
            *(by_name ? &namesake : &by_name) = *spec;

    if (by_path && !by_path->has_children)
        *ret_spec = by_path;
    else if (namesake)
        return error_say(err, EINVAL, "queue '%s' could be %s or %s; give its path", name,
                         queue_spec_label(by_name), queue_spec_label(namesake));
    else if (by_name)
        *ret_spec = by_name;
    else if (by_path)
        return error_say(err, EINVAL, "queue '%s' has queues beneath it, and jobs go in those", name);
    else
        return error_say(err, ENOENT, "there is no queue '%s'", name);
    return 0;
}

struct share shares_of(const struct shares *shares, const char *resource)
{
    VECTOR_FOREACH(const struct named_share, item, &shares->named)
        if (strcmp(item->name, resource) == 0)
            return item->share;
    return shares->every;
}

bool queue_spec_guarantees(const struct queue_spec *spec, const char *resource)
{
    for (; spec; spec = spec->parent)
        if (shares_of(&spec->capacity, resource).kind == SHARE_UNSET)
            return false;
    return true;
}

static bool lists_id(const struct buffer *ids, uint32_t wanted)
{
    VECTOR_FOREACH(const uint32_t, id, ids)
        if (*id == wanted)
            return true;
    return false;
}

bool matcher_matches(struct matcher matcher, const struct identity *identity)
{
    switch (matcher.kind) {
    case MATCH_USER:
        return identity->uid == matcher.id;
    case MATCH_GROUP:
        return identity->gid == matcher.id || lists_id(&identity->groups, matcher.id);
    case MATCH_PRIMARY_GROUP:
        return identity->gid == matcher.id;
    case MATCH_SECONDARY_GROUP:
        return identity->gid != matcher.id && lists_id(&identity->groups, matcher.id);
    default:
        return true;
    }
}

bool acl_allows(const struct acl *acl, const struct identity *identity)
{
    VECTOR_FOREACH(const uint32_t, group, &acl->groups)
        if (matcher_matches((struct matcher){MATCH_GROUP, *group}, identity))
            return true;
    return acl->everyone || lists_id(&acl->users, identity->uid);
}

const char *queue_order_name(enum queue_order order)
{
    return order == ORDER_FIFO ? "fifo" : order == ORDER_PRIORITY ? "priority" : "fair";
}
