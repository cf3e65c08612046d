/* Reads a call's parameters into C, refusing by name what is unknown, missing or of the wrong type. */
#pragma once

#include "model/job.h"
#include "protocol/json.h"

#define UNSET UINT64_MAX

enum parameter_type {
    PARAMETER_NUMBER,   /* uint64_t */
    PARAMETER_DURATION, /* uint64_t */
    PARAMETER_PRIORITY, /* int */
    PARAMETER_REAL,     /* double */
    PARAMETER_NUMBERS,  /* struct buffer of uint64_t */
    PARAMETER_BOOLEAN,  /* bool */
    PARAMETER_BYTES,    /* char *, to be freed */
    PARAMETER_STRINGS,  /* struct buffer */
    PARAMETER_OBJECT,   /* json_t *, borrowed */
};

struct parameter {
    const char *name;
    enum parameter_type type;
    void *value; /* left as it is if the parameter is absent or null */
    bool required;
};

/* The list ends with a zeroed entry. */
int parameters_read(json_t *object, const struct parameter *parameters, struct allot_error *err);

/* Sets the amounts named and adds the pinned devices, raising counts to cover them. Either may be NULL. A
 * request with no device and no word on vcores counts as one. -ERANGE if the machine lacks a resource or
 * device altogether. */
int parameters_amend_request(const struct machine *machine, json_t *resources, const struct buffer *devices,
                             struct request *request, struct allot_error *err);
