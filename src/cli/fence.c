/* `allot fence`. Names become numbers here, because the daemon never calls a name service. */
#include "cli/fence.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/names.h"
#include "base/text.h"
#include "base/trim.h"
#include "cli/cli.h"
#include "cli/table.h"
#include "config/accounts.h"

#define IDS_FOREACH(id, list)                                                                                \
    for (uint32_t i_ = 0, id; i_ < json_array_size(list) && (id = id_at(list, i_), true); i_++)

/* By account as well as by seat, so that a login screen comes back even while the daemon is down. */
static const char *const display_managers[] = {"gdm", "Debian-gdm", "lightdm", "sddm"};

static uint32_t id_at(const json_t *list, size_t index)
{
    return (uint32_t)json_integer_value(json_array_get(list, index));
}

static bool has_id(const json_t *list, uint32_t wanted)
{
    IDS_FOREACH(id, list)
    if (id == wanted)
        return true;
    return false;
}

static void add_id(json_t *list, uint32_t id)
{
    if (!has_id(list, id))
        json_array_append_new(list, json_integer(id));
}

/* Returns 1 if it exists. */
static int add_account(json_t *list, const char *name, bool is_group, struct allot_error *err)
{
    uint32_t id;
    int r = find_account(name, is_group, &id, err);

    if (r > 0)
        add_id(list, id);
    return r;
}

static bool exempts_console(const json_t *exempt)
{
    return json_is_true(json_object_get(exempt, "console"));
}

/* The kernel shows a filter only the caller's primary group, so other members go by their own ids. */
static int add_implied_users(json_t *users, const json_t *exempt, struct allot_error *err)
{
    int r = 0;

    IDS_FOREACH(gid, json_object_get(exempt, "groups"))
    {
        auto_account struct named_account group = {};

        if (names_find_id(gid, true, &group, err) == -ETIMEDOUT)
            return -ETIMEDOUT;
        STRINGS_FOREACH(member, &group.members)
            if ((r = add_account(users, member, false, err)) < 0)
                return r;
    }
    for (size_t i = 0; r >= 0 && exempts_console(exempt) && i < ELEMENTS(display_managers); i++)
        r = add_account(users, display_managers[i], false, err);
    return r < 0 ? r : 0;
}

bool fence_is_stale(const json_t *fence)
{
    const json_t *exempt = json_object_get(fence, "exempt"), *told = json_object_get(exempt, "implied_users");
    auto_json json_t *present = json_array();
    struct allot_error err;

    if (add_implied_users(present, exempt, &err) < 0) {
        log_line("cannot check the exempt accounts: %s", err.message);
        return false;
    }
    IDS_FOREACH(uid, told)
    if (!has_id(present, uid))
        return true;
    return json_array_size(present) != json_array_size(told);
}

bool fence_exempts_caller(const json_t *fence)
{
    const json_t *exempt = json_object_get(fence, "exempt");

    return getuid() == 0 || has_id(json_object_get(exempt, "users"), getuid()) ||
           has_id(json_object_get(exempt, "implied_users"), getuid()) ||
           has_id(json_object_get(exempt, "groups"), getgid()) ||
           (exempts_console(exempt) && has_id(json_object_get(fence, "console_users"), getuid()));
}

static void append_users(struct buffer *text, const json_t *uids)
{
    IDS_FOREACH(uid, uids)
    if (uid != 0)
        buffer_printf(text, ", %s", user_name(uid));
}

static void add_exemptions(struct table *table, const json_t *fence)
{
    const json_t *exempt = json_object_get(fence, "exempt");
    auto_buffer struct buffer named = {0}, implied = {0}, seated = {0};

    append_users(&named, json_object_get(exempt, "users"));
    IDS_FOREACH(gid, json_object_get(exempt, "groups"))
    {
        auto_free char *group = nullptr;

        names_describe(gid, true, &group);
        buffer_printf(&named, ", @%s", group);
    }
    append_users(&implied, json_object_get(exempt, "implied_users"));
    append_users(&seated, json_object_get(fence, "console_users"));

    table_add(table, "exempt");
    table_add(table, "root%s", buffer_text(&named));
    if (implied.size > 0) {
        table_add(table, "and so");
        table_add(table, "%s", implied.data + strlen(", "));
    }
    table_add(table, "console");
    if (exempts_console(exempt))
        table_add(table, "exempt; there now: %s", seated.size ? seated.data + strlen(", ") : "nobody");
    else
        table_add(table, "fenced");
}

static void print_fence(const json_t *fence)
{
    struct table table = table_new((const char *[]){"", "", NULL});
    const char *reason = json_text_at(fence, "reason");
    bool is_on = json_is_true(json_object_get(fence, "on"));

    table_add(&table, "login fence");
    if (*reason)
        table_add(&table, "%s: %s", is_on ? "on, but not in force" : "off, and cannot be on", reason);
    else
        table_add(&table, is_on ? "on: logins get devices only through allot" : "off");
    if (is_on)
        add_exemptions(&table, fence);
    table_print(&table);
    fflush(stdout);
    if (is_on && fence_is_stale(fence))
        log_line("the exempt accounts have changed; 'allot fence on' brings them up to date");
}

static int read_exemptions(struct cli *cli, const char *list, json_t *changes)
{
    auto_free char *copy = must(strdup(list));

    if (!json_object_get(changes, "users")) {
        json_object_set_new(changes, "users", json_array());
        json_object_set_new(changes, "groups", json_array());
    }
    for (char *rest = copy; rest;) {
        const char *name = trim(strsep(&rest, ","), " \t\r\n");
        bool is_group = name[0] == '@';
        json_t *ids = json_object_get(changes, is_group ? "groups" : "users");

        int r = *name ? add_account(ids, name + is_group, is_group, &cli->err) : 1;
        if (r < 0)
            return r;
        if (r == 0)
            return error_say(&cli->err, EINVAL, "--exempt: there is no %s '%s'", is_group ? "group" : "user",
                             name + is_group);
    }
    return 0;
}

/* Sets in `changes` the members of Exemptions that were given. Returns 1 for --json. */
static int read_flags(struct cli *cli, json_t *changes)
{
    static const struct option flags[] = {{"exempt", required_argument, NULL, 'e'},
                                          {"console", no_argument, NULL, 'c'},
                                          {"no-console", no_argument, NULL, 'n'},
                                          {"json", no_argument, NULL, 'j'},
                                          {0}};
    bool as_json = false;

    for (int flag; (flag = cli_next_flag(cli, ":", flags)) != -1;) {
        if (flag == 'j')
            as_json = true;
        else if (flag != 'e')
            json_object_set_new(changes, "console", json_boolean(flag == 'c'));
        else if (read_exemptions(cli, optarg, changes) < 0)
            return -EINVAL;
    }
    return cli_expect_arguments(cli, 1, 1, "on, off or status") < 0 ? -EINVAL : as_json;
}

static int turn_on(struct cli *cli, json_t *changes, json_t **ret_reply)
{
    auto_json json_t *before = NULL;
    int r = cli_call(cli, "GetLoginFence", json_object(), &before);
    if (r < 0)
        return r;

    json_object_update_missing(changes, json_object_get(json_object_get(before, "fence"), "exempt"));
    json_object_set_new(changes, "implied_users", json_array());
    r = add_implied_users(json_object_get(changes, "implied_users"), changes, &cli->err);
    if (r < 0)
        return r;
    return cli_call(cli, "SetLoginFence", json_pack("{s:b, s:O}", "on", true, "exempt", changes), ret_reply);
}

static int run_fence(struct cli *cli)
{
    auto_json json_t *changes = json_object(), *reply = NULL;
    int r, as_json = read_flags(cli, changes);
    if (as_json < 0)
        return as_json;

    const char *action = cli->argv[optind];
    if (strcmp(action, "on") == 0)
        r = turn_on(cli, changes, &reply);
    else if (strcmp(action, "off") != 0 && strcmp(action, "status") != 0)
        r = error_say(&cli->err, EINVAL, "fence takes on, off or status, not '%s'", action);
    else if (json_object_size(changes) > 0)
        r = error_say(&cli->err, EINVAL, "exemptions go only with 'allot fence on'");
    else if (strcmp(action, "off") == 0)
        r = cli_call(cli, "SetLoginFence", json_pack("{s:b}", "on", false), &reply);
    else
        r = cli_call(cli, "GetLoginFence", json_object(), &reply);
    if (r < 0)
        return r;

    if (as_json)
        print_json(json_object_get(reply, "fence"), false);
    else
        print_fence(json_object_get(reply, "fence"));
    return 0;
}

const struct command command_fence = {
    "fence",
    run_fence,
    "Deny the devices to logins, so that they come only through allot",
    "Usage: allot fence on [--exempt LIST] [--console | --no-console] [--json]\n"
    "       allot fence off|status [--json]\n\n"
    "  --exempt LIST   Users and @groups to leave alone, with commas; replaces the last list\n"
    "  --console       Leave alone whoever is logged in at the machine's own screen (the default)\n"
    "  --no-console    Deny them too, which stops a desktop that draws on one of the devices\n\n"
    "For admins. The login fence lasts across restarts and reboots, until 'allot fence off'. Root is always\n"
    "exempt. After changing an exempt group's members, run 'allot fence on' again. It does not cover system\n"
    "services, cron, Docker, or a device that a process already has open.\n",
};
