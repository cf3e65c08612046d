/* The parts of `allot doctor`. Each adds to one report, which is then printed as JSON or for a person. */
#pragma once

#include "cli/cli.h"

/* The hidden flag with which the doctor runs itself as a job. */
#define PROBE_FLAG "--probe-nodes"

struct checkup {
    struct cli *cli;
    /* The daemon's replies. */
    json_t *machine, *devices, *queues, *fence;
    json_t *problems, *hints, *proofs;
};

/* `findings` is the problems or the hints. `code` names the kind, for scripts. */
void doctor_note(json_t *findings, const char *code, const char *fix, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

void doctor_check_daemon(struct checkup *checkup);
void doctor_check_devices(struct checkup *checkup);
void doctor_check_logins(struct checkup *checkup);

/* Runs short jobs, and compares what the kernel lets them have with what they hold. */
void doctor_prove_denial(struct checkup *checkup);
/* What those jobs do: prints one doctor_try_node for each path. */
int doctor_probe(char *const *paths);

/* 0 if the caller could open the node, EPERM if a device filter denies it, EACCES if its mode does, or
 * another errno. The node is not opened. */
int doctor_try_node(const char *path);
/* Appends the paths of a Device's nodes that are not in the list yet. */
void doctor_add_nodes(const json_t *device, struct buffer *paths);
