/*
 * A target is a table of parsers. An input's first byte picks one by its letter, and the rest is for it to
 * read. Besides what the sanitizers see, each asserts what its callers rely on.
 */
#pragma once

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/error.h"

#include <assert.h>
#include <stdint.h>

struct parser {
    char letter; /* saved inputs begin with it, so it never changes */
    /* A NUL follows the `size` bytes, and there may be others among them. */
    void (*read)(const char *text, size_t size);
};

/* Each target defines it, and ends it with zeroes. */
extern const struct parser parsers[];

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Whether the call succeeded. If not, it must have said why. */
#define succeeds(call, err) ((err)->message[0] = '\0', check_result(call, err))
bool check_result(int result, const struct allot_error *err);

/* This process's folder, which goes when it ends. */
const char *scratch_folder(void);
/* Writes a file there, with the folders above it, and gives its path, to be freed. */
char *scratch_file(const char *name, const void *data, size_t size);
void scratch_write(const char *name, const char *text);

/* Appends each line as a string. */
void split_lines(const char *text, struct buffer *lines);
