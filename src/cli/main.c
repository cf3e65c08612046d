/* allot-full: every command, and the help. The `allot` on the PATH hands over to it. */
#include "base/cleanup.h"
#include "base/places.h"
#include "base/text.h"
#include "cli/cli.h"

/* These two are in allot-plan. */
static const struct command plan_simulate = {"simulate", NULL,
                                             "Try a config on a trace, or on this machine's history"};
static const struct command plan_config = {"config", NULL, "Import from YARN, or export to Slurm"};
/* And this is allot-plugin-check. */
static const struct command plugin_check = {"plugin", NULL, "Check that a device plugin keeps its contract"};
/* And this allot-yarn. */
static const struct command yarn = {"yarn", NULL, "Print the settings that put this node under Hadoop YARN"};
/* And this allot-web. */
static const struct command web = {"web", NULL, "Serve a live page and Prometheus metrics, read-only"};
/* And this allot-top. */
static const struct command top = {"top", NULL, "Watch the devices, queues and jobs, live"};

static const struct command *const commands[] = {
    &command_run,
    &command_submit,
    &command_wait,
    &command_cancel,
    &command_update,
    &command_retry,
    &command_hold,
    &command_exec,
    &command_attach,
    &command_ps,
    &top,
    &command_show,
    &command_why,
    &command_logs,
    &command_devices,
    &command_topology,
    &command_drain,
    &command_resume,
    &command_queues,
    &command_reload,
    &command_info,
    &command_report,
    &command_events,
    &command_doctor,
    &command_fence,
    &command_cdi,
    &plan_simulate,
    &plan_config,
    &plugin_check,
    &yarn,
    &web,
};

static void print_overview(FILE *out)
{
    fputs("Usage: allot COMMAND [OPTIONS]\n\nShares this machine's GPUs and other devices between jobs.\n\n",
          out);
    for (size_t i = 0; i < ELEMENTS(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nExample: allot run -g 2 -- python train.py\n"
          "See 'allot COMMAND --help' and allot(1). Set ALLOT_SOCKET to choose a daemon.\n",
          out);
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < ELEMENTS(commands); i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    log_line("unknown command '%s'; see 'allot --help'", name);
    exit(ALLOT_EXIT_FAILURE);
}

static int dispatch(int argc, char **argv)
{
    const struct command *command = find_command(argv[1]);

    if (command->run)
        return cli_main(command, argc, argv);
    if (command == &web)
        return cli_hand_over(WEB_PROGRAM, argv);
    if (command == &top)
        return cli_hand_over(TOP_PROGRAM, argv);
    if (command == &yarn)
        return cli_hand_over(YARN_CLIENT_PROGRAM, argv);
    return cli_hand_over(command == &plugin_check ? PLUGIN_CHECK_PROGRAM : PLAN_CLIENT_PROGRAM, argv);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return ALLOT_EXIT_FAILURE;
    }

    if (strcmp(argv[1], "--version") == 0)
        puts("allot " ALLOT_VERSION);
    else if (strcmp(argv[1], "complete") == 0)
        return cli_hand_over(COMPLETE_PROGRAM, argv);
    else if (strcmp(argv[1], "help") == 0 && argc > 2)
        return dispatch(3, (char *[]){argv[0], argv[2], "--help", NULL});
    else if (strcmp(argv[1], "help") == 0 || strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        print_overview(stdout);
    else
        return dispatch(argc, argv);
    return EXIT_SUCCESS;
}
