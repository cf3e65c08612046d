/* A call that makes a job, read and checked as far as it can be without the machine. */
#pragma once

#include "daemon/delegation.h"

struct submission {
    struct job job;
    struct job_command command;
    json_t *resources; /* owned */
    struct buffer devices;
    struct buffer conditions;
    char *bitstream;
    char *queue;
    double share;
    uint64_t gpu_memory_mib;
    bool retry;
    bool is_repeat; /* its request is complete, taken from an earlier job */
    bool is_claim;
    struct delegation delegation;
};

#define auto_submission __attribute__((cleanup(submission_done)))

/* Set the job's kind first. A batch job may turn out to be an array. */
int submission_read(json_t *parameters, struct submission *submission, struct allot_error *err);
int submission_read_command(json_t *json, enum job_kind kind, struct job_command *command,
                            struct allot_error *err);
int submission_check_name(const struct job *job, struct allot_error *err);
void submission_done(struct submission *submission);
