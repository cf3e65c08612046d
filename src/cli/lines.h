/* The file of `submit --each`. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends its lines as strings, without the blank ones or the spaces at their ends. "-" is standard input. */
int lines_read(const char *path, struct buffer *lines, struct allot_error *err);
