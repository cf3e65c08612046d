/* allot: the commands that scripts call once per job, in a program that loads no library. Loading even libc
 * would add a fifth to a short job's whole time. The rest need tables and the name service, and are in
 * allot-full. */
#include "base/cleanup.h"
#include "base/places.h"
#include "base/text.h"
#include "cli/cli.h"

static const struct command *const commands[] = {&command_run, &command_submit, &command_wait,
                                                 &command_cancel, &command_update};

int main(int argc, char **argv)
{
    char full_program[PATH_MAX];
    struct allot_error err;

    for (size_t i = 0; argc > 1 && i < ELEMENTS(commands); i++)
        if (strcmp(commands[i]->name, argv[1]) == 0)
            return cli_main(commands[i], argc, argv);

    if (installed_path(FULL_CLIENT_PROGRAM, full_program, &err) == 0) {
        execv(full_program, argv);
        error_format(&err, errno, "cannot run %s", full_program);
    }
    log_line("%s", err.message);
    return ALLOT_EXIT_FAILURE;
}
