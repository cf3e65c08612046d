/* Between liballot's public structures and the protocol's JSON. */
#pragma once

#include "base/error.h"
#include "model/state.h"
#include "protocol/json.h"

/* Sets "resources", "share" and "devices" in `object`, each only if it is given. */
int convert_needs(const char *resources, const char *devices, json_t *object, struct allot_error *err);

/* The parameters of Submit, Run, Acquire or Hold, with a fresh token. */
int convert_request(const struct allot_request *request, enum job_kind kind, json_t **ret_parameters,
                    struct allot_error *err);

/* From a reply that has a "job". */
int convert_job(const json_t *reply, struct allot_job **ret_job, struct allot_error *err);

/* What `allot wait` exits with for a job that has ended. */
int convert_exit_status(const json_t *job);
