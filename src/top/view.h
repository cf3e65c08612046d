/* Puts the panels on a frame, and remembers how far each has been scrolled. */
#pragma once

#include "top/feed.h"
#include "top/grid.h"

enum panel {
    PANEL_DEVICES,
    PANEL_QUEUES,
    PANEL_JOBS,
    PANEL_COUNT
};

struct view {
    struct window windows[PANEL_COUNT];
    enum panel focus;
};

/* Fills a screen, and brings the windows within their lists. `trouble` is why the snapshot is old, or NULL.
 */
void view_draw(struct view *view, const struct snapshot *snapshot, const char *trouble, int height,
               struct frame *frame);
/* Everything in the snapshot, however long. */
void view_draw_whole(const struct snapshot *snapshot, struct frame *frame);

void view_scroll(struct view *view, int64_t rows);
