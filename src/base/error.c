#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_cause(struct allot_error *err, const char *cause)
{
    size_t length = strlen(err->message);

    if (snprintf(err->message + length, sizeof err->message - length, ": %s", cause) < 0)
        err->message[length] = '\0';
}

void error_format(struct allot_error *err, int cause, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    if (cause)
        append_cause(err, strerror(cause));
}

void error_prefix(struct allot_error *err, const char *format, ...)
{
    struct allot_error inner = *err;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    append_cause(err, inner.message);
}
