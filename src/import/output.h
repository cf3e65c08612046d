/* The config being built. Nodes are libyaml's ids, and its emitter does all quoting. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <yaml.h>

#define OUTPUT_ROOT 1

struct output {
    yaml_document_t yaml;
    bool is_broken; /* some text was not UTF-8 */
};

enum output_style {
    OUTPUT_BLOCK,
    OUTPUT_INLINE,
};

void output_init(struct output *output);
void output_done(struct output *output);

/* One that is attached later. */
int output_loose_mapping(struct output *output);

/* These add to the mapping `parent` under `key`, or to the list `parent` if `key` is NULL. */
int output_attach(struct output *output, int parent, const char *key, int node);
int output_mapping(struct output *output, int parent, const char *key, enum output_style style);
int output_list(struct output *output, int parent, const char *key, enum output_style style);
/* For names, which are quoted if a reader could take them for anything but text. */
void output_name(struct output *output, int parent, const char *key, const char *name);
/* For numbers and our own words. */
void output_value(struct output *output, int parent, const char *key, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* An empty config is no text at all, so that more keys can be appended to any result. */
int output_write(struct output *output, struct buffer *text, struct allot_error *err);
