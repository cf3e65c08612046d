/* allot: the commands that scripts call once per job, in a program that loads no library. Loading even libc
 * would add a fifth to a short job's whole time. The rest need tables and the name service, and are in
 * allot-full. */
#include "base/cleanup.h"
#include "base/places.h"
#include "cli/filter.h"

static const struct command *const commands[] = {&command_run,    &command_submit, &command_wait,
                                                 &command_cancel, &command_update, &command_exec};

int cli_find_user(struct cli *cli, const char *name, uint64_t *ret_uid)
{
    exit(cli_hand_over(FULL_CLIENT_PROGRAM, cli->argv - 1));
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 1 && i < ELEMENTS(commands); i++)
        if (strcmp(commands[i]->name, argv[1]) == 0)
            return cli_main(commands[i], argc, argv);
    return cli_hand_over(FULL_CLIENT_PROGRAM, argv);
}
