/* The flags that say what a job needs, which run, submit and update share. */
#pragma once

#include "cli/cli.h"

#define NEEDS_HELP                                                                                           \
    "  -g, --gpus N             GPUs\n"                                                                      \
    "  -c, --cpus N             CPUs' worth of time, as a limit\n"                                           \
    "  -m, --memory SIZE        Memory, as a limit: 512Mi, 8Gi\n"                                            \
    "  -r, --resources LIST     Any resource: fpga=1,memory=8Gi\n"                                           \
    "      --device ID[,ID]     These very devices\n"                                                        \
    "  -t, --time DURATION      Time limit: 90s, 10m, 2h (0: the queue's default)\n"                         \
    "  -p, --priority N         -1000 to 1000, higher first, in a queue that goes by priority\n"
#define NEW_JOB_HELP                                                                                         \
    NEEDS_HELP                                                                                               \
    "      --wait-timeout DURATION  Give up if it has not started by then (0: now or never)\n"               \
    "  -q, --queue NAME         Queue; see 'allot queues'\n"                                                 \
    "      --no-borrow          Wait to fit the queue's guarantee, and never be preempted\n"

struct request_flags {
    struct allot_request request;
    struct buffer resources;
    struct buffer devices;
    bool has_time_limit;
    bool has_priority;
};

#define auto_request_flags __attribute__((cleanup(request_flags_done)))

void request_flags_done(struct request_flags *flags);

/* For a new job, also takes the command that follows the flags. */
int request_flags_read(struct cli *cli, bool is_new_job, struct request_flags *flags);
