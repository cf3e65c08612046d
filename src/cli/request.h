/* The flags that say what a job needs, which run, submit, hold and update share. */
#pragma once

#include "cli/cli.h"
#include "cli/image.h"

#define NEEDS_HELP                                                                                           \
    "  -g, --gpus N             GPUs, or a part of one to share with others who do: 0.5\n"                   \
    "  -c, --cpus N             CPUs' worth of time, as a limit\n"                                           \
    "  -m, --memory SIZE        Memory, as a limit: 512Mi, 8Gi\n"                                            \
    "  -r, --resources LIST     Any resource: fpga=1,memory=8Gi\n"                                           \
    "      --device ID[,ID]     These very devices\n"                                                        \
    "  -t, --time DURATION      Time limit: 90s, 10m, 2h (0: the queue's default)\n"                         \
    "  -p, --priority N         -1000 to 1000, higher first, in a queue that goes by priority\n"
#define NEW_JOB_HELP                                                                                         \
    NEEDS_HELP                                                                                               \
    "      --gpu-memory SIZE    The part of a GPU that has this much. In a shared GPU, memory is watched,\n" \
    "                           not enforced, and sharers can disturb each other\n"                          \
    "      --model NAME[,NAME]  Only devices of such a model or card type: A100, U280\n"                     \
    "      --min-memory SIZE    Only devices with this much memory of their own\n"                           \
    "      --mig PROFILE        Only partitions of this shape: 1g.10gb, or any\n"                            \
    "      --with NAME=VALUE    Only devices with this attribute; also !=, >= and <=\n"                      \
    "      --spread             The devices with the weakest links, not the strongest\n"                     \
    "      --bitstream FILE     FPGAs that hold this, programmed if need be\n"                               \
    "      --wait-timeout DURATION  Give up if it has not started by then (0: now or never)\n"               \
    "      --after ID[,ID]      Start when these have succeeded; it is cancelled if one does not\n"          \
    "      --after-failure ID[,ID], --after-any ID[,ID]  When they have failed, or ended in any way\n"       \
    "      --name NAME          Shown in place of its command in 'allot ps'\n"                               \
    "  -q, --queue NAME         Queue; see 'allot queues'\n"                                                 \
    "      --no-borrow          Wait to fit the queue's guarantee, and never be preempted\n"

struct request_flags {
    struct allot_request request;
    struct buffer resources;
    struct buffer devices;
    struct buffer conditions;
    struct buffer after[3]; /* ids, for each of the three flags */
    struct buffer lines;    /* strings */
    char **line_array;
    struct image_flags image;
    const char *each_path;
    const char *at;
    bool no_wait;
    bool has_time_limit, adds_time;
    bool has_priority;
};

#define auto_request_flags __attribute__((cleanup(request_flags_done)))

void request_flags_done(struct request_flags *flags);

enum request_use {
    REQUEST_COMMAND, /* also takes the command that follows the flags */
    REQUEST_HOLD,
    REQUEST_CHANGE
};

int request_flags_read(struct cli *cli, enum request_use use, struct request_flags *flags);

/* Prints a new job's id, and the daemon's notice if there is one. */
void cli_announce_job(const struct cli *cli, uint64_t id);
