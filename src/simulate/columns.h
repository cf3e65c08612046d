/* What a trace's headings mean. */
#pragma once

#include "model/machine.h"
#include "simulate/rows.h"

enum column_role {
    COLUMN_IGNORED,
    COLUMN_SUBMITTED,
    COLUMN_DURATION,
    COLUMN_STARTED,
    COLUMN_ENDED,
    COLUMN_TIME_LIMIT,
    COLUMN_QUEUE,
    COLUMN_USER,
    COLUMN_PRIORITY,
    COLUMN_NO_BORROW,
    COLUMN_RESOURCE,
};

struct column {
    char *heading;
    enum column_role role;
    size_t resource;
    double unit; /* what a bare 1 stands for: so many microseconds, MiB or things */
    bool names_unit;
    bool has_usual_name; /* and so wins over a synonym */
};

bool columns_are_named_in(const struct row *row);
/* Appends a struct column for each cell. A heading may name any resource of the machine; gpu and fpga are
 * added to it if need be. */
int columns_read(const struct row *row, struct machine *machine, struct buffer *columns,
                 struct allot_error *err);
void columns_done(struct buffer *columns);
