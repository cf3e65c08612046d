#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *must(void *pointer)
{
    if (!pointer) {
        fputs("allot: out of memory\n", stderr);
        abort();
    }
    return pointer;
}

void *must_calloc(size_t count, size_t size)
{
    return must(calloc(count ? count : 1, size));
}

char *must_format(const char *format, ...)
{
    char *text;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return must(length < 0 ? NULL : text);
}

bool text_assign(char **owned, const char *text)
{
    if (*owned == text || (*owned && text && strcmp(*owned, text) == 0))
        return false;

    char *copy = text ? must(strdup(text)) : NULL;
    free(*owned);
    *owned = copy;
    return true;
}
