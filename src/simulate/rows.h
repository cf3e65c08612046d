/* CSV text as rows of cells, each row with the line that it starts on. */
#pragma once

#include "base/error.h"

#include <stddef.h>

struct row {
    size_t line;
    char **cells; /* without the spaces around them */
    size_t n_cells;
};

/* Anything but 0 ends the reading, and is its result. */
typedef int row_visitor(const struct row *row, void *userdata, struct allot_error *err);

/* Leaves out rows that have nothing in them. A failure's message starts with its line. */
int rows_read(const char *text, char delimiter, row_visitor *visit, void *userdata, struct allot_error *err);
