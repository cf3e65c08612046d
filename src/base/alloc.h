/* Allocation for programs, which end when memory runs out: a restart loses nothing. Not for liballot. */
#pragma once

#include <stddef.h>

void *must(void *pointer) __attribute__((returns_nonnull));
void *must_calloc(size_t count, size_t size) __attribute__((returns_nonnull));
char *must_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* Replaces an owned string with a copy of `text`. Either may be NULL. Returns whether it changed. */
bool text_assign(char **owned, const char *text);
