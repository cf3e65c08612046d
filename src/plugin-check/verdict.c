#include "plugin-check/verdict.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define PROBLEMS_SHOWN 3
#define LINE_BYTES 2048

static unsigned n_held, n_failed, n_skipped;

static void print_line(const char *outcome, const char *check, const char *text)
{
    auto_buffer struct buffer printable = {0};

    text_append_printable(&printable, text);
    printf("%-5s %-11s %s\n", outcome, check, buffer_text(&printable));
    /* The next call may hang, and people should see which. */
    fflush(stdout);
}

void verdict_object(struct verdict *verdict, const char *format, ...)
{
    char text[LINE_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (verdict->n_problems++ < PROBLEMS_SHOWN)
        buffer_printf(&verdict->problems, "%s%s", verdict->problems.size ? "; " : "", text);
}

bool verdict_give(struct verdict *verdict, const char *format, ...)
{
    char text[LINE_BYTES];
    va_list arguments;

    if (verdict->n_problems > 0) {
        if (verdict->n_problems > PROBLEMS_SHOWN)
            buffer_printf(&verdict->problems, "; and %zu more", verdict->n_problems - PROBLEMS_SHOWN);
        print_line("FAIL", verdict->check, buffer_text(&verdict->problems));
        print_line("", "fix:", verdict->fix);
        buffer_clear(&verdict->problems);
        n_failed++;
        return false;
    }
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    print_line("ok", verdict->check, text);
    n_held++;
    return true;
}

void verdict_skip(const char *check, const char *reason)
{
    print_line("skip", check, reason);
    n_skipped++;
}

void verdict_note(const char *text)
{
    print_line("", "note:", text);
}

int verdict_sum_up(void)
{
    printf("\n%u held, %u failed, %u skipped.\n", n_held, n_failed, n_skipped);
    return n_failed > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
