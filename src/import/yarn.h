/* Turns Hadoop YARN's configuration files into allot's. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends the YAML to `config`. Adds a string to `notes` for whatever was not carried over as it stood, also
 * on failure, since a stray or repeated key is often the cause. */
int yarn_import(char *const *paths, size_t n_paths, struct buffer *config, struct buffer *notes,
                struct allot_error *err);
