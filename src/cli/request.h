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
    "      --model NAME[,NAME]  Only devices of such a model or card type: A100, U280\n"                     \
    "      --min-memory SIZE    Only devices with this much memory of their own\n"                           \
    "      --mig PROFILE        Only partitions of this shape: 1g.10gb, or any\n"                            \
    "      --with NAME=VALUE    Only devices with this attribute; also !=, >= and <=\n"                      \
    "      --spread             The devices with the weakest links, not the strongest\n"                     \
    "      --bitstream FILE     FPGAs that hold this, programmed if need be\n"                               \
    "      --wait-timeout DURATION  Give up if it has not started by then (0: now or never)\n"               \
    "      --name NAME          Shown in place of its command in 'allot ps'\n"                               \
    "  -q, --queue NAME         Queue; see 'allot queues'\n"                                                 \
    "      --no-borrow          Wait to fit the queue's guarantee, and never be preempted\n"

struct request_flags {
    struct allot_request request;
    struct buffer resources;
    struct buffer devices;
    struct buffer conditions;
    bool has_time_limit;
    bool has_priority;
};

#define auto_request_flags __attribute__((cleanup(request_flags_done)))

void request_flags_done(struct request_flags *flags);

/* For a new job, also takes the command that follows the flags. */
int request_flags_read(struct cli *cli, bool is_new_job, struct request_flags *flags);
