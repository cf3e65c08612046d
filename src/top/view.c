#include "top/view.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "top/panels.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/utsname.h>

#define ROOMY_HEIGHT 32

static void add_usage(struct line *line, const struct snapshot *snapshot, bool wants_basic, int room)
{
    size_t i;
    json_t *resource;

    json_array_foreach(snapshot_list(snapshot, REPLY_MACHINE, "resources"), i, resource) {
        const char *name = json_text_at(resource, "name"), *pool = json_text_at(resource, "pool");
        auto_line struct line part = {0};

        line_add(&part, STYLE_FAINT, "  %s%s%s ", pool, *pool ? " " : "", name);
        line_add(&part, STYLE_STRONG, "%s", format_quantity(name, json_real_at(resource, "used")).text);
        line_add(&part, STYLE_PLAIN, "/%s", format_quantity(name, json_real_at(resource, "total")).text);
        if (is_basic_resource(name) == wants_basic && line->width + part.width <= room)
            line_add_cut(line, &part, part.width);
    }
}

static void draw_title(const struct snapshot *snapshot, struct frame *frame)
{
    auto_line struct line line = {0}, end = {0};
    struct utsname system = {0};
    char clock[16] = "";
    struct tm local;

    uname(&system);
    line_add(&line, STYLE_TITLE, " allot ");
    line_add(&line, STYLE_STRONG, " %.*s", MIN((int)strcspn(system.nodename, "."), frame->width / 5),
             system.nodename);
    if (snapshot->date_usec) {
        if (localtime_r(&(time_t){(time_t)(snapshot->date_usec / USEC_PER_SEC)}, &local))
            strftime(clock, sizeof clock, "%T", &local);
        line_add(&end, STYLE_GOOD, "  %" PRIu64 " running", snapshot_total(snapshot, REPLY_RUNNING));
        line_add(&end, snapshot_total(snapshot, REPLY_WAITING) ? STYLE_WARNING : STYLE_PLAIN,
                 "  %" PRIu64 " waiting", snapshot_total(snapshot, REPLY_WAITING));
        line_add(&end, STYLE_FAINT, "  %s ", clock);
    }
    add_usage(&line, snapshot, false, frame->width - end.width);
    add_usage(&line, snapshot, true, frame->width - end.width);
    line_pad(&line, STYLE_PLAIN, frame->width - end.width);
    line_add_cut(&line, &end, end.width);
    frame_add(frame, &line);
}

static void draw_footer(const struct snapshot *snapshot, const char *trouble, struct frame *frame)
{
    const char *const keys[][2] = {{"q", "quit"}, {"Tab", "next list"}, {glyph("↑↓", "j k"), "scroll"}};
    auto_line struct line line = {0}, legend = {0};

    if (trouble) {
        line_add(&line, STYLE_ALARM, " %s", trouble);
        line_pad(&line, STYLE_ALARM, frame->width);
        frame_add(frame, &line);
        return;
    }
    for (size_t i = 0; i < ELEMENTS(keys); i++) {
        line_add(&line, STYLE_STRONG, " %s", keys[i][0]);
        line_add(&line, STYLE_FAINT, " %s ", keys[i][1]);
    }
    if (json_text_is(snapshot->replies[REPLY_MACHINE], "isolation", "advisory"))
        line_add(&line, STYLE_WARNING, " isolation is advisory ");

    const struct bar_part parts[] = {
        {0, STYLE_ACTIVE, GLYPH_FULL}, {0, STYLE_WARNING, GLYPH_EXTRA}, {0, STYLE_ACTIVE, GLYPH_HOLLOW}};
    const char *const meanings[] = {"used", "borrowed", "unused guarantee"};
    for (size_t i = 0; i < ELEMENTS(parts); i++) {
        line_add(&legend, parts[i].style, " %s", parts[i].glyph);
        line_add(&legend, STYLE_FAINT, " %s ", meanings[i]);
    }
    if (line.width + legend.width <= frame->width) {
        line_pad(&line, STYLE_PLAIN, frame->width - legend.width);
        line_add_cut(&line, &legend, legend.width);
    }
    frame_add(frame, &line);
}

static void fill_panels(const struct snapshot *snapshot, struct grid *grids, struct window *windows)
{
    grids[PANEL_DEVICES] = panel_devices(snapshot);
    grids[PANEL_QUEUES] = panel_queues(snapshot);
    grids[PANEL_JOBS] = panel_jobs(snapshot);
    for (size_t i = 0; i < PANEL_COUNT; i++)
        windows[i].total = grids[i].n_rows;
    windows[PANEL_JOBS].total =
        snapshot_total(snapshot, REPLY_RUNNING) + snapshot_total(snapshot, REPLY_WAITING);
    windows[PANEL_JOBS].first_held = snapshot->first_job;
}

/* Deals out the rows in turns, to the lists that still want some. Returns how many are left. */
static int share_rows(struct window *windows, int rows)
{
    static const enum panel turns[] = {PANEL_DEVICES, PANEL_JOBS, PANEL_QUEUES, PANEL_DEVICES, PANEL_JOBS};

    for (size_t i = 0; i < PANEL_COUNT; i++)
        windows[i].rows = 0;
    for (int before = 0; rows != before;) {
        before = rows;
        for (size_t i = 0; i < ELEMENTS(turns) && rows > 0; i++) {
            struct window *window = &windows[turns[i]];

            if ((uint64_t)window->rows < MAX(window->total, 1)) {
                window->rows++;
                rows--;
            }
        }
    }
    return rows;
}

static void keep_within(struct window *window)
{
    window->first = MIN(window->first, window->total - MIN(window->total, (uint64_t)window->rows));
}

static void draw_panels(struct view *view, const struct snapshot *snapshot, int height, struct frame *frame)
{
    struct grid grids[PANEL_COUNT];

    fill_panels(snapshot, grids, view->windows);

    /* Blank lines go between the lists if there is room to spare. */
    bool has_gaps = share_rows(view->windows, height - PANEL_COUNT) >= PANEL_COUNT || height >= ROOMY_HEIGHT;
    if (has_gaps)
        share_rows(view->windows, height - 2 * PANEL_COUNT);
    for (enum panel panel = 0; panel < PANEL_COUNT; panel++) {
        keep_within(&view->windows[panel]);

        /* The jobs move when the ones scrolled to have come. */
        struct window window = view->windows[panel];
        window.first = panel == PANEL_JOBS ? window.first_held : window.first;
        window.has_focus = panel == view->focus;
        if (has_gaps)
            frame_add(frame, &(struct line){0});
        grid_draw(&grids[panel], &window, frame);
        grid_clear(&grids[panel]);
    }
}

void view_draw(struct view *view, const struct snapshot *snapshot, const char *trouble, int height,
               struct frame *frame)
{
    draw_title(snapshot, frame);
    if (snapshot->date_usec)
        draw_panels(view, snapshot, height - 2, frame);
    if (trouble)
        VECTOR_FOREACH(struct line, line, &frame->lines)
            line_restyle(line, STYLE_FAINT);
    while (frame_height(frame) < height - 1)
        frame_add(frame, &(struct line){0});
    draw_footer(snapshot, trouble, frame);
}

void view_draw_whole(const struct snapshot *snapshot, struct frame *frame)
{
    struct window windows[PANEL_COUNT] = {0};
    struct grid grids[PANEL_COUNT];

    draw_title(snapshot, frame);
    fill_panels(snapshot, grids, windows);
    for (size_t i = 0; i < PANEL_COUNT; i++) {
        windows[i].rows = MAX((int)grids[i].n_rows, 1);
        frame_add(frame, &(struct line){0});
        grid_draw(&grids[i], &windows[i], frame);
        grid_clear(&grids[i]);
    }
}

void view_scroll(struct view *view, int64_t rows)
{
    struct window *window = &view->windows[view->focus];

    window->first = (uint64_t)MAX((int64_t)window->first + rows, 0);
    keep_within(window);
}
