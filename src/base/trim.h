#pragma once

#include <string.h>

/* Cuts any of `padding` from both ends, in place. */
static inline char *trim(char *text, const char *padding)
{
    text += strspn(text, padding);
    for (size_t length = strlen(text); length > 0 && strchr(padding, text[length - 1]); length--)
        text[length - 1] = '\0';
    return text;
}

/* How many bytes to skip at the start of a file that an editor gave a UTF-8 byte order mark. */
static inline size_t byte_order_mark_length(const char *text)
{
    return strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}
