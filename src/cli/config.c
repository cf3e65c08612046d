/* allot config: translations from and to other schedulers' settings. */
#include "base/text.h"
#include "cli/cli.h"
#include "export/slurm.h"
#include "import/yarn.h"

#include <poll.h>
#include <stdio.h>

#define DISCOVERY_PAUSE_MSEC 50

static int import_yarn(struct cli *cli, struct buffer *text, struct buffer *notes)
{
    return cli_expect_arguments(cli, 1, -1, "a file to import, such as capacity-scheduler.xml")
               ?: yarn_import(cli->argv + optind, (size_t)(cli->argc - optind), text, notes, &cli->err);
}

/* A list with some plugin's devices missing would look complete. Each discovery has a deadline. */
static int await_discovery(struct cli *cli)
{
    for (;; poll(nullptr, 0, DISCOVERY_PAUSE_MSEC)) {
        auto_json json_t *reply = nullptr;
        bool is_starting = false;
        const json_t *plugin;
        size_t i;

        int r = cli_call(cli, "GetMachine", json_object(), &reply);
        json_array_foreach(json_object_get(reply, "plugins"), i, plugin) {
            if (strcmp(json_text_at(plugin, "state"), "failed") == 0)
                return error_say(&cli->err, EIO, "plugin %s has failed, so some devices are unknown: %s",
                                 json_text_at(plugin, "name"), json_text_at(plugin, "reason"));
            is_starting |= strcmp(json_text_at(plugin, "state"), "starting") == 0;
        }
        if (!is_starting)
            return r;
    }
}

static int export_slurm(struct cli *cli, const char *node_name, struct buffer *text, struct buffer *notes)
{
    auto_json json_t *reply = nullptr;

    return cli_expect_arguments(cli, 0, 0, "")
               ?: await_discovery(cli)
               ?: cli_call(cli, "GetTopology", json_object(), &reply)
               ?: slurm_export(json_object_get(reply, "devices"), node_name, text, notes, &cli->err);
}

static int run_config(struct cli *cli)
{
    const char *node_name = nullptr;

    while (cli_next_flag(cli, ":", (const struct option[]){{"node", required_argument, nullptr, 'n'}, {}}) !=
           -1)
        node_name = optarg;
    int r = cli_expect_arguments(cli, 1, -1, "an action: import-yarn or export-slurm");
    if (r < 0)
        return r;

    const char *action = cli->argv[optind++];
    auto_buffer struct buffer text = {};
    auto_buffer struct buffer notes = {};
    if (strcmp(action, "export-slurm") == 0)
        r = export_slurm(cli, node_name, &text, &notes);
    else if (strcmp(action, "import-yarn") != 0)
        r = error_say(&cli->err, EINVAL, "unknown action '%s'; see 'allot config --help'", action);
    else if (node_name)
        r = error_say(&cli->err, EINVAL, "--node is only for export-slurm");
    else
        r = import_yarn(cli, &text, &notes);

    STRINGS_FOREACH(note, &notes)
        log_line("%s", note);
    if (r == 0)
        fputs(buffer_text(&text), stdout);
    return r;
}

const struct command command_config = {
    "config",
    run_config,
    "Import YARN's settings, or export the devices to Slurm",
    "Usage: allot config import-yarn FILE...\n"
    "       allot config export-slurm [--node NAME]\n"
    "\n"
    "import-yarn reads any of capacity-scheduler.xml, resource-types.xml, node-resources.xml\n"
    "and yarn-site.xml; a later file overrides an earlier one. It prints the equivalent config,\n"
    "without 'devices', and lists on standard error whatever has no equivalent.\n"
    "\n"
    "export-slurm prints a gres.conf for this machine's devices, with their links and cores.\n"
    "\n"
    "      --node NAME   Mark each line as this Slurm node's, for a file that the cluster shares\n",
};
