/* Listings for people and for programs. Every cell is made printable here, so no caller can forget to. */
#pragma once

#include "protocol/json.h"

#include <libsmartcols.h>

struct table {
    struct libscols_table *columns;
    struct libscols_line *row;
    size_t next_cell;
};

/* Headings end in NULL. One that starts with '>' is aligned right, and with '~' may be cut to fit a terminal.
 * With an empty heading there is no row of headings. */
struct table table_new(const char *const *headings);
/* Fills rows from left to right. */
void table_add(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* For bytes in JSON; "-" if it is null. */
void table_add_bytes(struct table *table, const json_t *string);
/* Prints and frees it. */
void table_print(struct table *table);

void print_json(const json_t *json, bool on_one_line);

/* Borrowed until the program ends. The number itself if there is no such account. */
const char *user_name(uint64_t uid);
