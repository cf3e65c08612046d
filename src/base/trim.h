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
