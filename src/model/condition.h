/*
 * What a job asks of its devices. A test is NAME=VALUE, NAME!=VALUE, NAME>=NUMBER or NAME<=NUMBER, of an
 * attribute or of "id", "name" or "plugin". A request keeps each of its conditions as RESOURCE:TEST.
 */
#pragma once

#include "model/job.h"

#define CONDITIONS_MAX 32

/* Checks one as people write it, and adds it for the resource that it names. If it names none, it is for
 * those of the request that have a device which passes it. */
int condition_add_written(const struct machine *machine, const char *written, struct request *request,
                          struct allot_error *err);
void condition_add(const struct machine *machine, size_t resource, const char *name, const char *relation,
                   const char *value, struct request *request);

bool request_accepts(const struct machine *machine, const struct request *request,
                     const struct device *device);

/* Appends the request's tests for one resource, as in " with model=A100 and memory>=40Gi"; or nothing. */
void conditions_describe(const struct machine *machine, const struct request *request, size_t resource,
                         struct buffer *text);
/* Appends what the machine has of the attributes that they test, as in "; model is T4 or A10". */
void conditions_describe_offer(const struct machine *machine, const struct request *request, size_t resource,
                               struct buffer *text);
