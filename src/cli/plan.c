/* allot-plan: the commands that work on configs and traces. They need libraries that no other command should
 * load. */
#include "base/cleanup.h"
#include "cli/cli.h"

static const struct command *const commands[] = {&command_config, &command_simulate};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 1 && i < ELEMENTS(commands); i++)
        if (strcmp(commands[i]->name, argv[1]) == 0)
            return cli_main(commands[i], argc, argv);
    fputs("allot-plan is started by allot.\n", stderr);
    return ALLOT_EXIT_FAILURE;
}
