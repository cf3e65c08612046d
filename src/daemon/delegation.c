#include "daemon/delegation.h"

#include "model/credentials.h"

#include <limits.h>

void delegation_done(struct delegation *delegation)
{
    buffer_clear(&delegation->deny);
    buffer_clear(&delegation->identity.groups);
}

/* The highest number is the kernel's "leave it as it is". */
static bool is_id(const json_t *json)
{
    return json_is_integer(json) && (uint64_t)json_integer_value(json) < UINT32_MAX;
}

static int read_user(const json_t *user, struct identity *identity, struct allot_error *err)
{
    const json_t *groups = json_object_get(user, "groups");
    bool is_valid = json_object_size(user) == 3 && is_id(json_object_get(user, "uid")) &&
                    is_id(json_object_get(user, "gid")) && json_is_array(groups) &&
                    json_array_size(groups) <= NGROUPS_MAX;

    identity->uid = (uid_t)json_number_at(user, "uid");
    identity->gid = (gid_t)json_number_at(user, "gid");
    for (size_t i = 0; is_valid && i < json_array_size(groups); i++) {
        gid_t group = (gid_t)json_integer_value(json_array_get(groups, i));

        is_valid = is_id(json_array_get(groups, i));
        buffer_append(&identity->groups, &group, sizeof group);
    }
    return is_valid ? 0
                    : error_say(err, EINVAL, "'user' must have just 'uid', 'gid' and 'groups', as numbers");
}

int delegation_read(const struct peer *peer, struct delegation *delegation, struct job *job,
                    struct allot_error *err)
{
    if ((delegation->user || delegation->deny.size > 0 || job->pool) && peer->identity.uid != 0)
        return error_say(err, EPERM, "only root may give 'pool', 'user' or 'deny'");
    if ((delegation->user || delegation->deny.size > 0) && job->kind == JOB_LEASE)
        return error_say(err, EINVAL, "a lease is its caller's own, so it takes no 'user' or 'deny'");
    if (strings_count(&delegation->deny) > DEVICES_MAX)
        return error_say(err, EINVAL, "'deny' is longer than the limit of %d", DEVICES_MAX);

    STRINGS_FOREACH(text, &delegation->deny) {
        struct node_range node;

        if (!node_parse(text, &node))
            return error_say(err, EINVAL, "'deny' takes numbers such as 'c 195:0', not '%s'", text);
        buffer_append(&job->denied_nodes, &node, sizeof node);
    }

    int r = delegation->user ? read_user(delegation->user, &delegation->identity, err) : 0;
    job->uid = delegation_owner(peer, delegation)->uid;
    return r;
}

const struct identity *delegation_owner(const struct peer *peer, const struct delegation *delegation)
{
    return delegation->user ? &delegation->identity : &peer->identity;
}

void delegation_apply(const struct delegation *delegation, struct buffer *credentials)
{
    const struct identity *user = &delegation->identity;
    if (!delegation->user)
        return;

    struct credentials changed = *(const struct credentials *)(void *)credentials->data;
    changed.uid = user->uid;
    changed.gid = user->gid;
    changed.n_groups = (uint32_t)(user->groups.size / sizeof(gid_t));
    buffer_assign(credentials, &changed, sizeof changed);
    buffer_append(credentials, user->groups.data, user->groups.size);
}
