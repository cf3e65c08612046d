#include "base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <syslog.h>

size_t utf8_sequence_length(const char *text)
{
    const unsigned char *bytes = (const unsigned char *)text;
    unsigned char lead = bytes[0];

    if (lead < 0x80)
        return 1;
    if (lead < 0xC2 || lead > 0xF4)
        return 0;

    /* The second byte's range is what rules out overlong forms, surrogates and values past U+10FFFF. */
    unsigned char lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned char highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    if (bytes[1] < lowest || bytes[1] > highest)
        return 0;

    size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    for (size_t i = 2; i < length; i++)
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
    return length;
}

void text_append_printable(struct buffer *out, const char *text)
{
    while (*text) {
        unsigned char lead = (unsigned char)*text;
        size_t length = utf8_sequence_length(text);
        bool is_control = lead < 0x20 || lead == 0x7F || (lead == 0xC2 && (unsigned char)text[1] < 0xA0);

        if (length == 0 || is_control) {
            buffer_printf(out, "\\x%02x", lead);
            text++;
        } else {
            buffer_append(out, text, length);
            text += length;
        }
    }
}

static bool logs_to_journal;

void log_use_journal()
{
    logs_to_journal = true;
}

static void write_line(int priority, const char *line)
{
    auto_buffer struct buffer printable = {0};

    text_append_printable(&printable, line);
    if (logs_to_journal)
        fprintf(stderr, "<%d>%s\n", priority, buffer_text(&printable));
    else
        fprintf(stderr, "%s: %s\n", program_invocation_short_name, buffer_text(&printable));
}

void log_failure(const char *message)
{
    write_line(LOG_ERR, message);
}

void log_line(const char *format, ...)
{
    char line[4096];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    write_line(LOG_INFO, line);
}
