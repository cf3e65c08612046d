#include "top/grid.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <inttypes.h>
#include <sys/param.h>

#define MARGIN 1
#define ROOMY_WIDTH 110

struct fit {
    int width; /* 0: not shown */
    int wanted;
    bool is_bar;
};

void grid_clear(struct grid *grid)
{
    VECTOR_FOREACH(struct cell, cell, &grid->cells)
        line_clear(&cell->text);
    buffer_clear(&grid->cells);
    grid->n_rows = 0;
}

static struct cell *row_at(const struct grid *grid, size_t row)
{
    return (struct cell *)(void *)grid->cells.data + row * grid->n_columns;
}

struct cell *grid_add_row(struct grid *grid)
{
    for (size_t i = 0; i < grid->n_columns; i++)
        buffer_append(&grid->cells, &(struct cell){0}, sizeof(struct cell));
    return row_at(grid, grid->n_rows++);
}

void line_add_bar(struct line *line, const struct bar_part *parts, int width)
{
    int drawn = 0;

    for (const struct bar_part *part = parts; part < parts + BAR_PARTS && part->glyph; part++) {
        int end = part->fraction > 0 ? MAX((int)(MIN(part->fraction, 1) * width + 0.5), 1) : 0;

        for (; drawn < end; drawn++)
            line_add(line, part->style, "%s", part->glyph);
    }
}

/* A column with nothing in it is left out. */
static struct fit measure(const struct grid *grid, size_t index)
{
    const struct column *column = &grid->columns[index];
    bool is_bar = false;
    int wanted = 0;

    for (size_t row = 0; row < grid->n_rows; row++) {
        const struct cell *cell = row_at(grid, row) + index;

        is_bar |= cell->bar[0].glyph != NULL;
        wanted = MAX(wanted, cell->bar[0].glyph ? column->most : cell->text.width);
    }
    if (wanted > 0 || grid->n_rows == 0)
        wanted = MAX(wanted, (int)strlen(column->heading));
    wanted = MIN(wanted, column->most ?: wanted);
    return (struct fit){MIN(wanted, column->least ?: wanted), wanted, is_bar};
}

/* Bars that start alike stay alike, so that they can be compared: what cannot go round goes to text. */
static void grow_columns(const struct grid *grid, int room, struct fit *fits)
{
    for (int before = 0; room != before;) {
        int n_short = 0;

        before = room;
        for (size_t i = 0; i < grid->n_columns; i++)
            n_short += fits[i].width < fits[i].wanted;
        for (size_t i = 0; i < grid->n_columns && room > 0; i++) {
            if (fits[i].width < fits[i].wanted && (n_short <= before || !fits[i].is_bar)) {
                fits[i].width++;
                room--;
            }
        }
    }
}

static void fit_columns(const struct grid *grid, int room, int gap, struct fit *fits)
{
    room += gap;
    for (size_t i = 0; i < grid->n_columns; i++) {
        fits[i] = measure(grid, i);
        room -= fits[i].width ? fits[i].width + gap : 0;
    }
    while (room < 0) {
        size_t sparest = 0;

        for (size_t i = 1; i < grid->n_columns; i++)
            if (fits[i].width && grid->columns[i].spare > grid->columns[sparest].spare)
                sparest = i;
        if (sparest == 0)
            return;
        room += fits[sparest].width + gap;
        fits[sparest] = (struct fit){0};
    }
    grow_columns(grid, room, fits);
}

static void lay_out(const struct grid *grid, const struct cell *cells, const struct fit *fits, int gap,
                    struct line *line)
{
    int start = MARGIN;

    for (size_t i = 0; i < grid->n_columns; i++) {
        int width = fits[i].width, slack = MAX(width - cells[i].text.width, 0);

        if (width == 0)
            continue;
        if (cells[i].bar[0].glyph || cells[i].text.width)
            line_pad(line, STYLE_PLAIN, start + (grid->columns[i].is_right_aligned ? slack : 0));
        line_add_bar(line, cells[i].bar, width);
        line_add_cut(line, &cells[i].text, width);
        start += width + gap;
    }
}

static void draw_headings(const struct grid *grid, const struct window *window, const struct fit *fits,
                          int gap, struct frame *frame)
{
    auto_free struct cell *cells = must_calloc(grid->n_columns, sizeof *cells);
    auto_line struct line headings = {0}, place = {0}, line = {0};

    for (size_t i = 0; i < grid->n_columns; i++)
        line_add(&cells[i].text, STYLE_PLAIN, "%s", grid->columns[i].heading);
    lay_out(grid, cells, fits, gap, &headings);
    for (size_t i = 0; i < grid->n_columns; i++)
        line_clear(&cells[i].text);

    if (window->total > (uint64_t)window->rows)
        line_add(&place, STYLE_PLAIN, " %" PRIu64 "-%" PRIu64 " of %" PRIu64 " ", window->first + 1,
                 MIN(window->first + (uint64_t)window->rows, window->total), window->total);
    line_add_cut(&line, &headings, frame->width - place.width);
    line_pad(&line, STYLE_PLAIN, frame->width - place.width);
    line_add_cut(&line, &place, place.width);
    line_restyle(&line, window->has_focus ? STYLE_FOCUS : STYLE_HEADING);
    frame_add(frame, &line);
}

void grid_draw(const struct grid *grid, const struct window *window, struct frame *frame)
{
    auto_free struct fit *fits = must_calloc(grid->n_columns, sizeof *fits);
    int gap = frame->width < ROOMY_WIDTH ? 1 : 2;

    fit_columns(grid, frame->width - MARGIN, gap, fits);
    draw_headings(grid, window, fits, gap, frame);
    for (int i = 0; i < window->rows; i++) {
        uint64_t row = window->first - window->first_held + (uint64_t)i;
        auto_line struct line line = {0};

        if (row < grid->n_rows)
            lay_out(grid, row_at(grid, row), fits, gap, &line);
        else if (i == 0 && window->total == 0)
            line_add(&line, STYLE_FAINT, "%*s%s", MARGIN, "", grid->if_empty);
        frame_add(frame, &line);
    }
}
