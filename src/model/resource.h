/* Resources by name, as people and the store write them. */
#pragma once

#include "base/error.h"
#include "base/units.h"

#include <stddef.h>

#define RESOURCE_NAME_MAX 64
#define AMOUNTS_MAX 32

#define RESOURCE_GPU "gpu"
#define RESOURCE_FPGA "fpga"
#define RESOURCE_MEMORY "memory"
#define RESOURCE_VCORES "vcores"

struct named_amount {
    char name[RESOURCE_NAME_MAX];
    uint64_t amount; /* MiB of memory, else a count */
};

struct amounts {
    struct named_amount items[AMOUNTS_MAX];
    size_t count;
};

/* Checks a name and gives its one spelling: "GPUs" and "yarn.io/gpu" are "gpu". */
int resource_canonical_name(const char *name, char ret_name[RESOURCE_NAME_MAX], struct allot_error *err);

/* With the units that suit the resource, which has its canonical name. */
int parse_amount(const char *resource, const char *text, uint64_t *ret_amount, struct allot_error *err);

/* Splits a list such as "gpu=2,memory=8Gi", which may be in square or angle brackets. */
typedef int resource_visitor(const char *name, const char *amount, void *userdata, struct allot_error *err);
int resource_list_visit(const char *list, resource_visitor *visit, void *userdata, struct allot_error *err);

/* Naming a resource twice, by any spelling, is an error. */
int amounts_add(struct amounts *amounts, const char *name, uint64_t amount, struct allot_error *err);
int amounts_add_text(struct amounts *amounts, const char *name, const char *amount, struct allot_error *err);
int amounts_parse(struct amounts *amounts, const char *list, struct allot_error *err);

struct short_text format_amount(const char *name, uint64_t amount);
