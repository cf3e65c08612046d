/* A table that fits any width: columns shrink towards their least, and then the least needed go. */
#pragma once

#include "top/frame.h"

#include <stdint.h>

#define BAR_PARTS 4

struct column {
    const char *heading;
    bool is_right_aligned;
    int least, most; /* 0: as wide as its text. A column of bars needs both. */
    int spare;       /* the highest goes first, and 0 never */
};

/* Parts of a bar lie over each other from its left, the first on top. */
struct bar_part {
    double fraction;
    enum style style;
    const char *glyph;
};

struct cell {
    struct line text;
    struct bar_part bar[BAR_PARTS]; /* instead, if the first has a glyph */
};

struct grid {
    const struct column *columns;
    size_t n_columns, n_rows;
    struct buffer cells;
    const char *if_empty;
};

/* Which rows a grid has room for. It may hold only some of the `total`, from `first_held` on. */
struct window {
    uint64_t first, first_held, total;
    int rows;
    bool has_focus;
};

void grid_clear(struct grid *grid);
/* The new row's empty cells, until the next call. */
struct cell *grid_add_row(struct grid *grid);
/* Adds the headings, and the rows in the window. */
void grid_draw(const struct grid *grid, const struct window *window, struct frame *frame);

/* Draws a bar of BAR_PARTS parts. Any amount above zero gets a place. */
void line_add_bar(struct line *line, const struct bar_part *parts, int width);
