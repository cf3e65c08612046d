/* allot exec: `allot run` for a command inside a job that is already running. */
#include "cli/ids.h"
#include "cli/run.h"

#include <stdlib.h>

static int exec_command(struct cli *cli)
{
    struct allot_request request = ALLOT_REQUEST_INIT;
    char *shell = getenv("SHELL");
    uint64_t id;

    cli_read_switches(cli, "+:", (struct option[]){{0}});
    int r = cli_expect_arguments(cli, 1, -1, "a job id");
    if (r < 0)
        return r;

    char **words = &cli->argv[optind + 1], *only_shell[] = {shell && *shell ? shell : "/bin/sh", NULL};
    if (*words && strcmp(*words, "--") == 0) {
        /* An unset variable in a script must not turn into a shell. */
        if (!*++words)
            return error_say(&cli->err, EINVAL, "a command must follow '--'; leave both out for a shell");
    } else if (*words && **words == '-') {
        return error_say(&cli->err, EINVAL, "unknown flag '%s'; see 'allot exec --help'", *words);
    }
    request.argv = *words ? words : only_shell;
    r = job_name_read(cli, cli->argv[optind], &id);
    return r < 0 ? r : run_in_foreground(cli, &request, &id);
}

const struct command command_exec = {
    "exec",
    exec_command,
    "Run a command or a shell inside a hold or a running job of yours",
    "Usage: allot exec ID [-- COMMAND...]\n\n"
    "With no command it runs $SHELL. The command has your input, output, directory and environment, and the\n"
    "job's devices and limits. It ends when the job does, or if this command is killed; the job runs on.\n"
    "Exits as 'allot run' does.\n\n"
    "Example: allot exec 42 -- nvidia-smi\n",
};
