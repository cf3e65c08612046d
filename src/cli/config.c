#include "base/text.h"
#include "cli/cli.h"
#include "import/yarn.h"

#include <stdio.h>

static int run_config(struct cli *cli)
{
    cli_read_switches(cli, ":", (const struct option[]){{0}});
    int r = cli_expect_arguments(cli, 1, -1, "an action, such as import-yarn");
    if (r < 0)
        return r;

    const char *action = cli->argv[optind++];
    if (strcmp(action, "import-yarn") != 0)
        return error_say(&cli->err, EINVAL, "unknown action '%s'; see 'allot config --help'", action);
    r = cli_expect_arguments(cli, 1, -1, "a file to import, such as capacity-scheduler.xml");
    if (r < 0)
        return r;

    auto_buffer struct buffer config = {0};
    auto_buffer struct buffer notes = {0};
    r = yarn_import(cli->argv + optind, (size_t)(cli->argc - optind), &config, &notes, &cli->err);
    STRINGS_FOREACH(note, &notes)
        log_line("%s", note);
    if (r == 0)
        fputs(buffer_text(&config), stdout);
    return r;
}

const struct command command_config = {
    "config",
    run_config,
    "Convert Hadoop YARN's configuration",
    "Usage: allot config import-yarn FILE...\n"
    "\n"
    "Reads any of capacity-scheduler.xml, resource-types.xml, node-resources.xml and\n"
    "yarn-site.xml; a later file overrides an earlier one. Prints the equivalent config,\n"
    "without 'devices', and lists on standard error whatever has no equivalent.\n",
};
