#include "daemon/logins.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/confine.h"
#include "daemon/inventory.h"
#include "isolate/slice.h"
#include "loop/events.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>
#include <systemd/sd-login.h>

#define SETTING "login-fence"
#define EXEMPTIONS_MAX 4096
#define RECHECK_USEC (10 * USEC_PER_SEC)

struct logins {
    json_t *settings; /* `on` and `exempt`, as SetLoginFence takes them */
    char *slice;      /* NULL on a machine without systemd */
    char *filter_name;
    struct buffer attached;
    char *failure; /* why it is on, but not in force */
    sd_login_monitor *seats;
    sd_event_source *seat_watch, *slice_watch, *timer;
};

static const char *const id_lists[] = {"users", "groups", "implied_users"};

static bool is_on(const struct logins *logins)
{
    return json_is_true(json_object_get(logins->settings, "on"));
}

/* By path, so that an instance whose state was deleted still knows its filter from another's. */
static char *filter_name(const char *state_directory)
{
    unsigned hash;

    HASH_VALUE(state_directory, strlen(state_directory), hash);
    return must_format("allot_l%08x", hash);
}

static void load(struct daemon *daemon)
{
    struct logins *logins = daemon->logins = must_calloc(1, sizeof *logins);
    auto_free char *stored = store_setting(daemon->store, SETTING);

    logins->settings = json_loads(stored ?: "", 0, NULL)
                           ?: json_pack("{s:b, s:{s:b}}", "on", false, "exempt", "console", true);
    logins->slice = geteuid() == 0 ? slice_of_logins() : NULL;
    logins->filter_name = filter_name(daemon->state_directory);
}

static int save(struct daemon *daemon, struct allot_error *err)
{
    auto_free char *text = must(json_dumps(daemon->logins->settings, JSON_COMPACT));

    store_set_setting(daemon->store, SETTING, text);
    return store_commit(daemon->store, err);
}

/* Why this daemon can have no login fence, or NULL. */
static const char *find_obstacle(const struct daemon *daemon)
{
    const char *slice = daemon->logins->slice;

    if (daemon->is_private)
        return "this daemon is private, so other users would have no way to the devices";
    if (!daemon->enforced)
        return "isolation is advisory, so jobs have no cgroups to set them apart from logins";
    if (!slice)
        return "this machine does not run systemd, so logins have no cgroup of their own";
    if (slice_contains(slice, daemon->tree.paths[HIERARCHY_UNIFIED]))
        return "jobs are inside the login that started allotd, and would be denied too; run allotd as a "
               "service";
    return NULL;
}

static void add_ids(const json_t *list, struct buffer *ids)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        buffer_append(ids, &(uint32_t){(uint32_t)json_integer_value(json_array_get(list, i))},
                      sizeof(uint32_t));
}

/* A lease's holder is not confined, but stays in its login. */
static void add_loans(const struct daemon *daemon, struct buffer *loans)
{
    DAEMON_FOREACH_JOB(live, daemon) {
        struct filter_rules rules = {0};

        if (live->job.kind != JOB_LEASE || live->job.state != ALLOT_RUNNING)
            continue;
        confine_make_rules(live, &rules);
        VECTOR_FOREACH(const struct node_range, nodes, &rules.granted)
            buffer_append(loans, &(struct filter_loan){live->job.uid, *nodes}, sizeof(struct filter_loan));
        filter_rules_done(&rules);
    }
}

static int attach(struct daemon *daemon, struct allot_error *err)
{
    struct logins *logins = daemon->logins;
    const json_t *exempt = json_object_get(logins->settings, "exempt");
    auto_buffer struct buffer users = {0}, groups = {0}, loans = {0};

    /* Early in a boot it may not be there yet. systemd takes over a cgroup that it finds. */
    mkdir(logins->slice, 0755);
    auto_close int fd = open(logins->slice, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_set(err, errno, "cannot open %s", logins->slice);

    /* Root could leave the cgroup anyway, and the plugins of a daemon that was started by hand are in it. */
    buffer_append(&users, &(uint32_t){0}, sizeof(uint32_t));
    add_ids(json_object_get(exempt, "users"), &users);
    add_ids(json_object_get(exempt, "implied_users"), &users);
    add_ids(json_object_get(exempt, "groups"), &groups);
    if (json_is_true(json_object_get(exempt, "console")))
        slice_list_console_users(&users);
    add_loans(daemon, &loans);
    return filter_attach_for_logins(fd, logins->filter_name,
                                    &(struct login_rules){daemon->managed_nodes, users, groups, loans},
                                    &logins->attached, err);
}

static int open_slice(const struct logins *logins)
{
    return logins->slice ? open(logins->slice, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
}

static int detach(const struct logins *logins, struct allot_error *err)
{
    auto_close int fd = open_slice(logins);

    return fd < 0 ? 0 : filter_detach(fd, logins->filter_name, err);
}

/* A filter that an earlier daemon left has the plugins' guards, which this one may not know yet. */
static bool should_keep_inherited(const struct daemon *daemon)
{
    const struct logins *logins = daemon->logins;
    auto_close int fd = open_slice(logins);

    return logins->attached.size == 0 && !inventory_is_guarded(daemon) &&
           filter_is_attached(fd, logins->filter_name);
}

static int apply(struct daemon *daemon, struct allot_error *err)
{
    const char *obstacle = find_obstacle(daemon);

    if (is_on(daemon->logins) && !obstacle)
        return attach(daemon, err);

    int r = detach(daemon->logins, err);
    return r == 0 && is_on(daemon->logins) ? error_say(err, EINVAL, "%s", obstacle) : r;
}

static int on_recheck_due(sd_event_source *source, uint64_t usec, void *userdata)
{
    logins_refresh(userdata);
    return 0;
}

static int on_seats_changed(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    struct daemon *daemon = userdata;

    sd_login_monitor_flush(daemon->logins->seats);
    logins_refresh(daemon);
    return 0;
}

static int on_slice_removed(sd_event_source *source, const struct inotify_event *event, void *userdata)
{
    logins_refresh(userdata);
    return 0;
}

/* The timer makes up for a watch that could not be set, and for a filter that someone has removed. */
static void watch(struct daemon *daemon)
{
    struct logins *logins = daemon->logins;
    if (!is_on(logins) || !logins->slice)
        return;

    auto_free char *slice = must(strdup(logins->slice));
    if (!logins->seats && sd_login_monitor_new("session", &logins->seats) >= 0)
        watch_set(daemon->event, &logins->seat_watch, sd_login_monitor_get_fd(logins->seats), EPOLLIN, false,
                  on_seats_changed, daemon);
    if (!logins->slice_watch)
        sd_event_add_inotify(daemon->event, &logins->slice_watch, dirname(slice), IN_DELETE, on_slice_removed,
                             daemon);
    timer_set(daemon->event, &logins->timer, RECHECK_USEC, on_recheck_due, daemon);
}

void logins_refresh(struct daemon *daemon)
{
    struct logins *logins = daemon->logins;
    struct allot_error err;

    if (!logins || !is_on(logins))
        return;
    watch(daemon);
    int r = !find_obstacle(daemon) && should_keep_inherited(daemon) ? 0 : apply(daemon, &err);
    if (text_assign(&logins->failure, r < 0 ? err.message : NULL))
        log_line("the login fence is %s%s", r < 0 ? "not in force: " : "in force again",
                 logins->failure ?: "");
}

void logins_start(struct daemon *daemon)
{
    struct allot_error err;

    load(daemon);
    /* A crash can come between attaching it and saving that. */
    if (!is_on(daemon->logins) && daemon->enforced && detach(daemon->logins, &err) < 0)
        log_line("%s", err.message);
    logins_refresh(daemon);
}

void logins_done(struct daemon *daemon)
{
    struct logins *logins = take_pointer(&daemon->logins);
    if (!logins)
        return;

    source_clear(&logins->seat_watch);
    source_clear(&logins->slice_watch);
    source_clear(&logins->timer);
    sd_login_monitor_unref(logins->seats);
    json_decref(logins->settings);
    buffer_clear(&logins->attached);
    free(logins->slice);
    free(logins->filter_name);
    free(logins->failure);
    free(logins);
}

int logins_teardown(struct daemon *daemon, struct allot_error *err)
{
    struct allot_error unused;

    load(daemon);
    if (!is_on(daemon->logins)) {
        /* There is hardly ever one, and a root that may not even look must still be able to tear down. */
        detach(daemon->logins, &unused);
        return 0;
    }
    json_object_set_new(daemon->logins->settings, "on", json_false());
    int r = detach(daemon->logins, err);
    return r < 0 ? r : save(daemon, err);
}

static void reply_with_fence(struct connection *connection)
{
    const struct daemon *daemon = connection->daemon;
    const struct logins *logins = daemon->logins;
    auto_buffer struct buffer seated = {0};
    json_t *console_users = json_array();

    slice_list_console_users(&seated);
    VECTOR_FOREACH(const uint32_t, uid, &seated)
        json_array_append_new(console_users, json_integer(*uid));
    connection_reply(connection,
                     json_pack("{s:{s:b, s:b, s:o?, s:O, s:o}}", "fence", "on", is_on(logins), "in_force",
                               is_on(logins) && !logins->failure, "reason",
                               json_bytes(logins->failure ?: find_obstacle(daemon)), "exempt",
                               json_object_get(logins->settings, "exempt"), "console_users", console_users));
}

int method_get_login_fence(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    int r = parameters_read(parameters, (struct parameter[]){{0}}, err);
    if (r < 0)
        return r;

    /* So that the answer is the kernel's, and not a memory of it. */
    logins_refresh(connection->daemon);
    reply_with_fence(connection);
    return 0;
}

static int check_exemptions(const json_t *exempt, struct allot_error *err)
{
    size_t n_members = 1, n_ids = 0;

    for (size_t i = 0; i < ELEMENTS(id_lists); i++) {
        const json_t *list = json_object_get(exempt, id_lists[i]);
        bool is_valid = !list || json_is_null(list) || json_is_array(list);

        for (size_t k = 0; k < json_array_size(list); k++)
            is_valid &= json_is_integer(json_array_get(list, k)) &&
                        (uint64_t)json_integer_value(json_array_get(list, k)) < UINT32_MAX;
        if (!is_valid)
            return error_say(err, EINVAL, "'%s' must be an array of ids", id_lists[i]);
        n_members += list != NULL;
        n_ids += json_array_size(list);
    }
    if (!json_is_boolean(json_object_get(exempt, "console")) || json_object_size(exempt) != n_members)
        return error_say(err, EINVAL,
                         "'exempt' takes 'console', and only 'users', 'groups' and 'implied_users'");
    if (n_ids > EXEMPTIONS_MAX)
        return error_say(err, EINVAL, "%zu users and groups would be exempt, but the limit is %d", n_ids,
                         EXEMPTIONS_MAX);
    return 0;
}

/* The kernel first, so that nothing is saved that it refuses. */
static int change(struct daemon *daemon, bool on, json_t *exempt, struct allot_error *err)
{
    struct logins *logins = daemon->logins;
    auto_json json_t *before = logins->settings;
    struct allot_error unused;

    logins->settings =
        must(json_pack("{s:b, s:O}", "on", on, "exempt", exempt ?: json_object_get(before, "exempt")));
    int r = apply(daemon, err);
    if (r == 0)
        r = save(daemon, err);
    if (r < 0) {
        json_decref(logins->settings);
        logins->settings = take_pointer(&before);
        apply(daemon, &unused);
        return r;
    }
    text_assign(&logins->failure, NULL);
    watch(daemon);
    return 0;
}

int method_set_login_fence(struct connection *connection, json_t *parameters, struct allot_error *err)
{
    struct daemon *daemon = connection->daemon;
    json_t *exempt = NULL;
    bool on;

    int r =
        parameters_read(parameters,
                        (struct parameter[]){
                            {"on", PARAMETER_BOOLEAN, &on, true}, {"exempt", PARAMETER_OBJECT, &exempt}, {0}},
                        err);
    if (r == 0 && !connection->peer.identity.is_admin)
        r = error_say(err, EPERM, "only an admin may change the login fence");
    if (r == 0 && exempt)
        r = check_exemptions(exempt, err);
    if (r < 0)
        return r;

    r = change(daemon, on, exempt, err);
    if (r < 0)
        return error_wrap(err, r, "cannot turn the login fence %s", on ? "on" : "off");
    log_line("uid %u turned the login fence %s", connection->peer.identity.uid, on ? "on" : "off");
    reply_with_fence(connection);
    return 0;
}
