/* allot-plugin-check: runs one plugin through the contract of allot/plugin.h, with no daemon. */
#include "base/cleanup.h"
#include "base/places.h"
#include "base/scratch.h"
#include "cli/cli.h"
#include "plugin-check/arguments.h"
#include "plugin-check/devices.h"
#include "plugin-check/grants.h"
#include "plugins/reports.h"

#include <allot/plugin.h>
#include <signal.h>

/* The host loads and opens in one request, and tells a failure to load by its errno. */
static bool check_opening(struct subject *subject)
{
    struct verdict abi = {"abi", "Build with -shared -fPIC against this allot's allot/plugin.h, and export "
                                 "`allot_plugin` with abi, size, open and discover set."};
    struct verdict open = {"open", "Check only the settings in open, and leave the driver to discover. "
                                   "allocated must accept job 0, which has no ids."};
    struct verdict resource = {"resource", "Give one word, such as \"gpu\" or \"board\", to "
                                           "registry->set_resource in open; for a script, as resource=NAME."};
    char name[RESOURCE_NAME_MAX] = "";
    struct allot_error err;

    if (!subject_open(subject))
        subject_blame(subject, json_number_at(subject->reply, "errno") == ENOEXEC ? &abi : &open, NULL);
    if (json_object_get(subject->reply, "option"))
        open.fix = "Give the settings that it needs after its name, as KEY=VALUE.";
    if (!verdict_give(&abi, "version %d", ALLOT_PLUGIN_ABI) ||
        !verdict_give(&open, "the settings are accepted%s",
                      subject_has(subject, "allocated") ? ", and allocated works for job 0" : ""))
        return false;

    if (!json_object_get(subject->registration, "resource"))
        verdict_object(&resource, "open names none");
    else if (reports_read_resource(subject->registration, name, &err) < 0)
        verdict_object(&resource, "%s", err.message);
    verdict_give(&resource, "%s", name);
    return true;
}

static void check_devices(struct subject *subject, struct machine *machine, bool only_discovers)
{
    struct verdict rediscover = {"rediscover", "List every device each time, by an id that comes from the "
                                               "hardware, such as a serial number."};
    struct verdict restart = {"restart", "Take ids from the hardware, such as a serial number, and keep "
                                         "nothing that a new process would miss."};

    check_same_ids(subject, machine, &rediscover);
    if (only_discovers)
        skip_grants("--discover-only");
    else
        check_grants(subject, machine);
    subject_open(subject);
    check_same_ids(subject, machine, &restart);
}

static int check_plugin(const struct config *config, bool only_discovers, struct allot_error *err)
{
    __attribute__((cleanup(sd_event_unrefp))) sd_event *event = NULL;
    auto_scratch char *state_directory = NULL;
    char host_program[PATH_MAX];
    struct subject subject;
    struct machine machine;

    int r = installed_path(PLUGIN_HOST_PROGRAM, host_program, err);
    if (r == 0)
        r = scratch_create(&state_directory, err);
    if (r < 0)
        return r;
    r = sd_event_new(&event);
    if (r < 0)
        return error_set(err, r, "cannot make an event loop");

    /* If it was left ignored, no host's status could be had. */
    signal(SIGCHLD, SIG_DFL);
    machine_init(&machine, 0, 0);
    subject_init(&subject, &(struct plugin_setup){event, config, host_program, .enforced = geteuid() == 0,
                                                  .state_directory = state_directory});
    if (check_opening(&subject) && check_discovery(&subject, &machine))
        check_devices(&subject, &machine, only_discovers);
    else
        verdict_skip("the rest", "that must hold first");
    subject_conclude(&subject);
    subject_done(&subject);
    machine_done(&machine);
    return verdict_sum_up();
}

static int run_plugin(struct cli *cli)
{
    int only_discovers = 0;

    cli_read_switches(cli, ":",
                      (const struct option[]){{"discover-only", no_argument, &only_discovers, 1}, {0}});
    int r = cli_expect_arguments(cli, 1, -1, "an action, such as check");
    if (r < 0)
        return r;

    const char *action = cli->argv[optind++];
    if (strcmp(action, "check") != 0)
        return error_say(&cli->err, EINVAL, "unknown action '%s'; see 'allot plugin --help'", action);
    r = cli_expect_arguments(cli, 1, -1, "a plugin to check");
    if (r < 0)
        return r;

    __attribute__((cleanup(config_done))) struct config config = {0};
    r = arguments_to_config(cli->argv + optind, &config, &cli->err);
    return r < 0 ? r : check_plugin(&config, only_discovers, &cli->err);
}

static const struct command command_plugin = {
    "plugin",
    run_plugin,
    "Check that a device plugin keeps its contract",
    "Usage: allot plugin check [--discover-only] PLUGIN [KEY=VALUE...]\n"
    "\n"
    "PLUGIN is an installed plugin's name, the path of a .so, or the path of a program that\n"
    "prints devices as JSON. Settings are as in the config: count=2, 'nodes=[a, b]'.\n"
    "Needs no daemon. Exits with 1 if a check fails.\n"
    "\n"
    "It calls open, discover and choose, then allocated and released on up to two real\n"
    "devices that show no process. It never programs a card.\n"
    "\n"
    "  --discover-only   Call nothing on a device; for a machine where jobs are running\n",
};

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], command_plugin.name) == 0)
        return cli_main(&command_plugin, argc, argv);
    fputs("allot-plugin-check is started by allot.\n", stderr);
    return ALLOT_EXIT_FAILURE;
}
