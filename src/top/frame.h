/* A screenful of styled text, apart from how it is shown. Whatever goes in comes out printable and of known
 * width, so no caller can let a name drive the terminal or push a column along. */
#pragma once

#include "base/buffer.h"

enum style {
    STYLE_PLAIN,
    STYLE_FAINT,
    STYLE_STRONG,
    STYLE_GOOD,
    STYLE_ACTIVE,
    STYLE_WARNING,
    STYLE_BAD,
    STYLE_SPECIAL,
    STYLE_TITLE,
    STYLE_HEADING,
    STYLE_FOCUS,
    STYLE_ALARM,
};

struct span {
    enum style style;
    char *text;
};

/* Zeroed means empty. */
struct line {
    struct buffer spans;
    int width;
};

#define auto_line __attribute__((cleanup(line_clear)))

void line_clear(struct line *line);
void line_add(struct line *line, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Adds spaces up to that width. */
void line_pad(struct line *line, enum style style, int width);
/* Adds `part`, cut short with a mark if it is wider than `width`. */
void line_add_cut(struct line *line, const struct line *part, int width);
void line_restyle(struct line *line, enum style style);

struct frame {
    int width;
    struct buffer lines;
};

#define auto_frame __attribute__((cleanup(frame_clear)))

void frame_clear(struct frame *frame);
/* Adds a copy that fits. */
void frame_add(struct frame *frame, const struct line *line);
/* On standard output, without styles. */
void frame_print(const struct frame *frame);

static inline int frame_height(const struct frame *frame)
{
    return (int)(frame->lines.size / sizeof(struct line));
}

/* Whichever the locale can show. */
const char *glyph(const char *unicode, const char *ascii);
