/* allotd's part in serving a NodeManager: to know it, and to start a root agent for each of its calls. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/linger.h"
#include "base/places.h"
#include "base/spawn.h"
#include "daemon/inventory.h"
#include "daemon/methods.h"
#include "model/credentials.h"

#include <sys/mman.h>

static json_t *view_settings(const struct yarn_settings *yarn)
{
    return json_pack("{s:I, s:o, s:o, s:I, s:o, s:o}", "uid", (json_int_t)yarn->node_manager_uid,
                     "local_dirs", json_from_strings(&yarn->local_dirs), "log_dirs",
                     json_from_strings(&yarn->log_dirs), "min_user_id", (json_int_t)yarn->min_user_id,
                     "banned_users", json_from_strings(&yarn->banned_users), "allowed_system_users",
                     json_from_strings(&yarn->allowed_system_users));
}

static json_t *view_missing(const struct daemon *daemon)
{
    json_t *missing = json_array();

    STRINGS_FOREACH(word, &pools_find(&daemon->config->pools, YARN_POOL)->devices)
        if (!machine_find_device(&daemon->machine, word))
            json_array_append_new(missing, json_bytes(word));
    return missing;
}

static int check_serving(const struct daemon *daemon, json_t *parameters, struct allot_error *err)
{
    int r = parameters_read(parameters, (struct parameter[]){{0}}, err);
    if (r < 0)
        return r;

    if (!daemon->config->yarn.is_set)
        return error_say(err, EINVAL, "allotd's config has no 'yarn' section; see allot.yaml(5)");
    if (!daemon->enforced)
        return error_say(err, EINVAL, "allotd could not isolate containers, since %s", daemon->not_enforced);
    return 0;
}

int method_get_yarn(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    const struct daemon *daemon = connection->daemon;
    int r = check_serving(daemon, parameters, err);
    if (r < 0 || inventory_is_discovering(daemon))
        return r < 0 ? r : METHOD_LATER;

    connection_reply(connection, json_pack("{s:o, s:o}", "settings", view_settings(&daemon->config->yarn),
                                           "missing", view_missing(daemon)));
    return 0;
}

/* What a job of the NodeManager's own would get, so that a container gets no more. */
static json_t *view_caller(const struct buffer *stored)
{
    const struct credentials *credentials = (const void *)stored->data;
    json_t *groups = json_array(), *limits = json_array();

    for (size_t i = 0; i < credentials->n_groups; i++)
        json_array_append_new(groups, json_integer(credentials->groups[i]));
    for (size_t i = 0; i < CREDENTIALS_LIMITS; i++)
        json_array_append_new(limits, json_pack("[II]", (json_int_t)credentials->limits[i].soft,
                                                (json_int_t)credentials->limits[i].hard));
    return json_pack("{s:I, s:I, s:o, s:o, s:i, s:i, s:I, s:b}", "uid", (json_int_t)credentials->uid, "gid",
                     (json_int_t)credentials->gid, "groups", groups, "limits", limits, "nice",
                     credentials->nice, "oom_score", credentials->oom_score_adjustment, "capabilities",
                     (json_int_t)credentials->capability_bound, "no_new_privileges",
                     credentials->no_new_privileges != 0);
}

int method_start_yarn_agent(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    const struct daemon *daemon = connection->daemon;
    const struct yarn_settings *yarn = &daemon->config->yarn;
    auto_close_clients int channel_fd = take_fd(&connection->stream.received_fd);
    auto_buffer struct buffer credentials = {0};
    char program[PATH_MAX];
    pid_t pid;

    int r = check_serving(daemon, parameters, err);
    if (r == 0 && connection->peer.identity.uid != yarn->node_manager_uid)
        r = error_say(err, EPERM, "uid %u is not the NodeManager's, which is 'user' under 'yarn' in %s",
                      connection->peer.identity.uid, daemon->config->path);
    if (r == 0 && channel_fd < 0)
        r = error_say(err, EINVAL, "StartYarnAgent needs a socket");
    if (r == 0)
        r = peer_credentials(&connection->peer, &credentials, err);
    if (r == 0)
        r = installed_path(YARN_AGENT_PROGRAM, program, err);
    if (r < 0)
        return r;

    auto_json json_t *charter = json_pack(
        "{s:o, s:o, s:o, s:o*}", "settings", view_settings(yarn), "caller", view_caller(&credentials),
        "socket", json_bytes(daemon->server.path), "cgroup_procs", json_bytes(daemon->shims.cgroup_procs));
    auto_close int charter_fd = memfd_create("allot-yarn", MFD_CLOEXEC);
    if (charter_fd < 0 || json_dumpfd(charter, charter_fd, JSON_COMPACT) < 0)
        return error_set(err, errno, "cannot instruct an agent");

    r = spawn_helper((char *[]){program, NULL}, environ, -1, (int[]){channel_fd, charter_fd}, 2, &pid, err);
    if (r == 0)
        connection_reply(connection, json_object());
    return r;
}
