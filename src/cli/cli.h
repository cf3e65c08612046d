/* What the commands share. Each returns an exit status, or a negative errno with its message. */
#pragma once

#include "client/client.h"

#include <getopt.h>

struct cli {
    int argc;
    char **argv; /* from the command's name on */
    const struct command *command;
    struct allot_client *client; /* once connected */
    struct allot_error err;
};

struct command {
    const char *name;
    int (*run)(struct cli *cli);
    const char *summary;
    const char *help;
};

extern const struct command command_exec, command_attach;
extern const struct command command_run, command_submit, command_wait, command_cancel, command_update,
    command_ps, command_show, command_why, command_logs, command_devices, command_drain, command_resume,
    command_info, command_topology, command_queues, command_reload, command_simulate, command_config;
extern const struct command command_report, command_events;
extern const struct command command_retry, command_hold;
extern const struct command command_doctor, command_fence, command_cdi;

/* Runs the command that `argv[1]` names, and returns the program's exit status. */
int cli_main(const struct command *command, int argc, char **argv);

/* Like getopt_long, but -1 at the end only. It handles --help, and ends the program on a bad flag. */
int cli_next_flag(struct cli *cli, const char *short_flags, const struct option *flags);
/* For commands whose only flag is a switch or two. Sets the `flag` members. */
void cli_read_switches(struct cli *cli, const char *short_flags, const struct option *flags);

/* Checks the number of arguments after the flags; `most` may be -1. */
int cli_expect_arguments(struct cli *cli, int least, int most, const char *what);
/* The only argument: a job's id, or ARRAY.TASK. */
int cli_read_id(struct cli *cli, uint64_t *ret_id);
int cli_read_duration(struct cli *cli, const char *flag, uint64_t *ret_usec);

/* Starts the private daemon if that is the one to use and it is not running. */
int cli_connect(struct cli *cli);
/* Connects if need be. Takes `parameters`. */
int cli_call(struct cli *cli, const char *method, json_t *parameters, json_t **ret_reply);

/* For a command that takes only --json, and makes one call. Returns 1 if that was given. */
int cli_fetch_listing(struct cli *cli, const char *method, json_t **ret_reply);

/* Becomes another of the client's programs, with the same arguments. Returns an exit status if it cannot. */
int cli_hand_over(const char *program, char **argv);

#define auto_allot_job __attribute__((cleanup(free_job)))

static inline void free_job(struct allot_job **job)
{
    allot_job_free(*job);
}
