#include "cli/cli.h"

#include "base/places.h"
#include "base/spawn.h"
#include "base/text.h"
#include "base/units.h"

#include <stdlib.h>
#include <unistd.h>

static void print_help(const struct command *command)
{
    printf("%s.\n\n%s", command->summary, command->help);
}

int cli_next_flag(struct cli *cli, const char *short_flags, const struct option *flags)
{
    int word_before = optind;

    opterr = 0;
    int flag = getopt_long(cli->argc, cli->argv, short_flags, flags, NULL);
    if (flag != '?' && flag != ':')
        return flag;

    const char *word = cli->argv[optind - 1];
    bool is_long = optind > word_before && strncmp(word, "--", 2) == 0;
    if (is_long ? strcmp(word, "--help") == 0 : optopt == 'h') {
        print_help(cli->command);
        exit(EXIT_SUCCESS);
    }
    log_line("%s '%s'; see 'allot %s --help'", flag == ':' ? "a value must follow" : "unknown flag",
             is_long ? word : (char[]){'-', (char)optopt, '\0'}, cli->command->name);
    exit(ALLOT_EXIT_FAILURE);
}

void cli_read_switches(struct cli *cli, const char *short_flags, const struct option *flags)
{
    for (int flag; (flag = cli_next_flag(cli, short_flags, flags)) != -1;)
        for (const struct option *option = flags; option->name; option++)
            if (option->name[0] == flag)
                *option->flag = 1;
}

int cli_expect_arguments(struct cli *cli, int least, int most, const char *what)
{
    if (cli->argc - optind < least)
        return error_say(&cli->err, EINVAL, "%s needs %s; see 'allot %s --help'", cli->command->name, what,
                         cli->command->name);
    if (most >= 0 && cli->argc - optind > most)
        return error_say(&cli->err, EINVAL, "unexpected argument '%s'; see 'allot %s --help'",
                         cli->argv[optind + most], cli->command->name);
    return 0;
}

int cli_read_duration(struct cli *cli, const char *flag, uint64_t *ret_usec)
{
    int r = parse_duration(optarg, ret_usec, &cli->err);

    return r < 0 ? error_wrap(&cli->err, r, "%s", flag) : 0;
}

int cli_main(const struct command *command, int argc, char **argv)
{
    struct cli cli = {argc - 1, argv + 1, command};

    fill_standard_fds();
    int status = command->run(&cli);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status >= 0)
        status = error_set(&cli.err, errno, "cannot write the output");
    if (status < 0)
        log_line("%s", cli.err.message);
    allot_disconnect(cli.client);
    return status < 0 ? ALLOT_EXIT_FAILURE : status;
}

int cli_hand_over(const char *program, char **argv)
{
    char path[PATH_MAX];
    struct allot_error err;

    if (installed_path(program, path, &err) == 0) {
        execv(path, argv);
        error_format(&err, errno, "cannot run %s", path);
    }
    log_line("%s", err.message);
    return ALLOT_EXIT_FAILURE;
}
