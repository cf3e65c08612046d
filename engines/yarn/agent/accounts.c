#include "agent/agent.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "common/cfg.h"

#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <limits.h>
#include <pwd.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>

void account_read_manager(struct agent *agent)
{
    const json_t *caller = json_object_get(agent->charter, "caller"), *item;
    size_t i;

    agent->manager.uid = (uid_t)json_number_at(caller, "uid");
    agent->manager.gid = (gid_t)json_number_at(caller, "gid");
    json_array_foreach(json_object_get(caller, "groups"), i, item)
        buffer_append(&agent->manager.groups, &(gid_t){(gid_t)json_integer_value(item)}, sizeof(gid_t));
}

/* One set of rules on who may run containers. */
struct rules {
    const char *source;
    uint64_t least_uid;
    struct buffer banned, allowed;
};

static void rules_done(struct rules *rules)
{
    buffer_clear(&rules->banned);
    buffer_clear(&rules->allowed);
}

static int check_rules(const struct rules *rules, const struct passwd *user, struct allot_error *err)
{
    if (strings_contain(&rules->banned, user->pw_name))
        return refuse(err, YARN_FAILED, "user %s is banned by %s", user->pw_name, rules->source);
    if (user->pw_uid < rules->least_uid && !strings_contain(&rules->allowed, user->pw_name))
        return refuse(err, YARN_FAILED, "user %s has id %u, below the minimum of %" PRIu64 " in %s",
                      user->pw_name, user->pw_uid, rules->least_uid, rules->source);
    return 0;
}

static int check_user(const struct agent *agent, const struct passwd *user)
{
    const json_t *settings = json_object_get(agent->charter, "settings");
    __attribute__((cleanup(rules_done))) struct rules trusted = {"allotd's config",
                                                                 json_number_at(settings, "min_user_id")},
                                                      further = {CFG_NAME};

    if (user->pw_uid == 0 || user->pw_uid == agent->manager.uid)
        return refuse(agent->err, YARN_FAILED, "a container may not run as %s",
                      user->pw_uid == 0 ? "root" : "the NodeManager's own user");

    json_to_strings(json_object_get(settings, "banned_users"), &trusted.banned);
    json_to_strings(json_object_get(settings, "allowed_system_users"), &trusted.allowed);
    parse_count(cfg_text(&agent->cfg, "min.user.id") ?: "0", &further.least_uid, agent->err);
    split_list(cfg_text(&agent->cfg, "banned.users"), ",", &further.banned);
    split_list(cfg_text(&agent->cfg, "allowed.system.users"), ",", &further.allowed);
    return check_rules(&trusted, user, agent->err) ?: check_rules(&further, user, agent->err);
}

int account_find_user(struct agent *agent)
{
    const struct passwd *user = getpwnam(agent->call.run_as);
    if (!user)
        return refuse(agent->err, YARN_FAILED, "there is no user '%s'", agent->call.run_as);
    int status = check_user(agent, user);
    if (status != 0)
        return status;

    auto_free gid_t *groups = must_calloc(NGROUPS_MAX, sizeof *groups);
    int count = NGROUPS_MAX;
    agent->user = (struct account){user->pw_uid, user->pw_gid};
    if (getgrouplist(agent->call.run_as, agent->user.gid, groups, &count) < 0)
        return refuse(agent->err, YARN_FAILED, "user %s is in too many groups", agent->call.run_as);
    buffer_append(&agent->user.groups, groups, (size_t)count * sizeof *groups);
    return 0;
}

void act_as(const struct account *account)
{
    static const struct account root;
    int saved = errno;

    account = account ?: &root;
    if (seteuid(0) < 0 ||
        setgroups(account->groups.size / sizeof(gid_t), (const void *)account->groups.data) < 0 ||
        setegid(account->gid) < 0 || seteuid(account->uid) < 0 || geteuid() != account->uid ||
        getegid() != account->gid)
        _exit(EXIT_FAILURE);
    errno = saved;
}

void account_take_limits(const struct agent *agent)
{
    const json_t *caller = json_object_get(agent->charter, "caller"), *pair;
    size_t i;

    /* Each of these can fail only where it would have given more. */
    json_array_foreach(json_object_get(caller, "limits"), i, pair) {
        struct rlimit wanted = {(rlim_t)json_integer_value(json_array_get(pair, 0)),
                                (rlim_t)json_integer_value(json_array_get(pair, 1))},
                      ours;

        if (setrlimit(i, &wanted) < 0 && getrlimit(i, &ours) == 0)
            setrlimit(i, &(struct rlimit){MIN(wanted.rlim_cur, ours.rlim_max), ours.rlim_max});
    }
    setpriority(PRIO_PROCESS, 0, (int)json_integer_value(json_object_get(caller, "nice")));
    file_printf(AT_FDCWD, "/proc/self/oom_score_adj", "%d",
                (int)json_integer_value(json_object_get(caller, "oom_score")));
}

int account_take_restrictions(const struct agent *agent)
{
    const json_t *caller = json_object_get(agent->charter, "caller");
    uint64_t bound = json_number_at(caller, "capabilities");

    for (int capability = 0; capability < 64; capability++)
        if (!(bound >> capability & 1) && prctl(PR_CAPBSET_READ, capability) > 0 &&
            prctl(PR_CAPBSET_DROP, capability) < 0)
            return -errno;
    if (json_is_true(json_object_get(caller, "no_new_privileges")) &&
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -errno;
    return 0;
}
