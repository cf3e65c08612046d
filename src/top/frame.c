#include "top/frame.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#include <langinfo.h>
#include <stdarg.h>
#include <wchar.h>

#define ARABIC_LETTER_MARK 0x61C
#define GENERAL_PUNCTUATION 0x2000

static bool is_unicode(void)
{
    return strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

const char *glyph(const char *unicode, const char *ascii)
{
    return is_unicode() ? unicode : ascii;
}

/* The columns that the first character takes, or -1 if it should not be shown. Accents may be; the other
 * characters with no width turn the line round, or join symbols in ways that terminals measure differently.
 */
static int first_width(const char *text)
{
    wchar_t character = (unsigned char)*text;

    if (character >= 0x80 &&
        (!is_unicode() || mbrtowc(&character, text, strnlen(text, 4), &(mbstate_t){0}) > 4))
        return -1;

    int width = wcwidth(character);
    return width == 0 && (character >= GENERAL_PUNCTUATION || character == ARABIC_LETTER_MARK) ? -1 : width;
}

static void add_span(struct line *line, enum style style, const char *text, size_t size, int width)
{
    struct span span = {style, must(strndup(text, size))};

    buffer_append(&line->spans, &span, sizeof span);
    line->width += width;
}

void line_clear(struct line *line)
{
    VECTOR_FOREACH(struct span, span, &line->spans)
        free(span->text);
    buffer_clear(&line->spans);
    line->width = 0;
}

void line_add(struct line *line, enum style style, const char *format, ...)
{
    auto_buffer struct buffer printable = {0}, shown = {0};
    auto_free char *text = NULL;
    va_list arguments;
    int width = 0;

    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        must(NULL);
    va_end(arguments);
    text_append_printable(&printable, text);

    for (const char *rest = buffer_text(&printable); *rest; rest += utf8_sequence_length(rest)) {
        int columns = first_width(rest);
        bool is_shown = columns > 0 || (columns == 0 && width > 0);

        buffer_append(&shown, is_shown ? rest : "?", is_shown ? utf8_sequence_length(rest) : 1);
        width += is_shown ? columns : 1;
    }
    add_span(line, style, buffer_text(&shown), shown.size, width);
}

void line_pad(struct line *line, enum style style, int width)
{
    if (width > line->width)
        line_add(line, style, "%*s", width - line->width, "");
}

void line_add_cut(struct line *line, const struct line *part, int width)
{
    int room = part->width > width ? width - 1 : width;

    VECTOR_FOREACH(const struct span, span, &part->spans) {
        const char *end = span->text;
        int used = 0;

        for (; *end && used + first_width(end) <= room; end += utf8_sequence_length(end))
            used += first_width(end);
        add_span(line, span->style, span->text, (size_t)(end - span->text), used);
        room -= used;
        if (*end) {
            if (width > 0)
                line_add(line, span->style, "%s", glyph("…", "~"));
            return;
        }
    }
}

void line_restyle(struct line *line, enum style style)
{
    VECTOR_FOREACH(struct span, span, &line->spans)
        span->style = style;
}

void frame_clear(struct frame *frame)
{
    VECTOR_FOREACH(struct line, line, &frame->lines)
        line_clear(line);
    buffer_clear(&frame->lines);
}

void frame_add(struct frame *frame, const struct line *line)
{
    struct line copy = {0};

    line_add_cut(&copy, line, frame->width);
    buffer_append(&frame->lines, &copy, sizeof copy);
}

void frame_print(const struct frame *frame)
{
    VECTOR_FOREACH(const struct line, line, &frame->lines) {
        auto_buffer struct buffer text = {0};

        VECTOR_FOREACH(const struct span, span, &line->spans)
            buffer_printf(&text, "%s", span->text);
        while (text.size > 0 && text.data[text.size - 1] == ' ')
            text.size--;
        printf("%.*s\n", (int)text.size, buffer_text(&text));
    }
}
