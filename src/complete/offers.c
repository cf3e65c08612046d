#include "complete/offers.h"

#include "base/text.h"

#include <stdio.h>

#define SHELL_SAFE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=@:,./"
#define DESCRIPTION_MAX_BYTES 100

static bool is_listed(const struct offers *offers, const char *word)
{
    STRINGS_FOREACH(line, &offers->lines)
        if (strncmp(line, word, strlen(word)) == 0 && line[strlen(word)] == '\t')
            return true;
    return false;
}

void offers_add(struct offers *offers, const char *value, const char *description)
{
    auto_buffer struct buffer line = {0};
    char start[DESCRIPTION_MAX_BYTES + 1];

    if (!*value || strncmp(value, offers_stem(offers), strlen(offers_stem(offers))) != 0)
        return;
    buffer_printf(&line, "%.*s%s", (int)offers->lead, offers->typed, value);
    /* zsh expands a word that starts with an equals sign. */
    if (line.data[strspn(line.data, SHELL_SAFE)] || line.data[0] == '=' || is_listed(offers, line.data))
        return;

    size_t size = strnlen(description, DESCRIPTION_MAX_BYTES);
    while (size > 0 && (description[size] & 0xC0) == 0x80)
        size--;
    snprintf(start, sizeof start, "%.*s", (int)size, description);
    buffer_printf(&line, "\t");
    text_append_printable(&line, start);
    strings_add(&offers->lines, line.data);
}

void offers_print(const struct offers *offers)
{
    puts(offers->kind);
    STRINGS_FOREACH(line, &offers->lines)
        puts(line);
}
