/* allot: finds the command, and reads the flags and arguments that all have in common. */
#include "base/cleanup.h"
#include "base/spawn.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/cli.h"

static const struct command *const commands[] = {
    &command_run,   &command_submit, &command_wait, &command_cancel, &command_update,
    &command_ps,    &command_show,   &command_why,  &command_logs,   &command_devices,
    &command_drain, &command_resume, &command_info,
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

static void print_help(const struct command *command)
{
    printf("%s.\n\n%s", command->summary, command->help);
}

int cli_next_flag(struct cli *cli, const char *short_flags, const struct option *flags)
{
    opterr = 0;
    int flag = getopt_long(cli->argc, cli->argv, short_flags, flags, NULL);
    if (flag != '?' && flag != ':')
        return flag;

    const char *word = cli->argv[optind - 1];
    bool is_long = strncmp(word, "--", 2) == 0;
    if (strcmp(word, "--help") == 0 || optopt == 'h') {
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

int cli_read_ids(struct cli *cli, int most, struct buffer *ids)
{
    int r = cli_expect_arguments(cli, 1, most, "a job id");

    for (int i = optind; r == 0 && i < cli->argc; i++) {
        uint64_t id;
        if (parse_count(cli->argv[i], &id, &cli->err) < 0)
            return error_say(&cli->err, EINVAL, "'%s' is not a job id", cli->argv[i]);
        buffer_append(ids, &id, sizeof id);
    }
    return r;
}

int cli_read_id(struct cli *cli, uint64_t *ret_id)
{
    auto_buffer struct buffer ids = {0};
    int r = cli_read_ids(cli, 1, &ids);

    *ret_id = 0;
    VECTOR_FOREACH(const uint64_t, id, &ids)
        *ret_id = *id;
    return r;
}

int cli_read_duration(struct cli *cli, const char *flag, uint64_t *ret_usec)
{
    int r = parse_duration(optarg, ret_usec, &cli->err);

    return r < 0 ? error_wrap(&cli->err, r, "%s", flag) : 0;
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < ELEMENTS(commands); i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    log_line("unknown command '%s'; see 'allot --help'", name);
    exit(ALLOT_EXIT_FAILURE);
}

static int dispatch(struct cli *cli)
{
    const char *name = cli->argv[0];

    if (strcmp(name, "--version") == 0) {
        puts("allot " ALLOT_VERSION);
    } else if (strcmp(name, "help") == 0 && cli->argc > 1) {
        print_help(find_command(cli->argv[1]));
    } else if (strcmp(name, "help") == 0 || strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0) {
        print_overview(stdout);
    } else {
        cli->command = find_command(name);
        return cli->command->run(cli);
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct cli cli = {argc - 1, argv + 1};

    fill_standard_fds();
    if (argc < 2) {
        print_overview(stderr);
        return ALLOT_EXIT_FAILURE;
    }

    int status = dispatch(&cli);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status >= 0)
        status = error_set(&cli.err, errno, "cannot write the output");
    if (status < 0)
        log_line("%s", cli.err.message);
    allot_disconnect(cli.client);
    return status < 0 ? ALLOT_EXIT_FAILURE : status;
}
