#include "base/buffer.h"

#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

void buffer_clear(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size == 0)
        return;
    if (!buffer->data || buffer->size + size >= buffer->capacity) {
        buffer->capacity = MAX(buffer->size + size + 1, buffer->capacity * 2);
        // NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): two objects' sizes cannot wrap
        buffer->data = must(realloc(buffer->data, buffer->capacity));
    }
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    char *text;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    buffer_append(buffer, must(length < 0 ? NULL : text), (size_t)length);
    free(text);
}

bool buffer_equal(const struct buffer *buffer, const void *data, size_t size)
{
    return buffer->size == size && (size == 0 || memcmp(buffer->data, data, size) == 0);
}

bool buffer_assign(struct buffer *buffer, const void *data, size_t size)
{
    if (buffer_equal(buffer, data, size))
        return false;
    buffer_clear(buffer);
    buffer_append(buffer, data, size);
    return true;
}

void strings_add(struct buffer *strings, const char *item)
{
    buffer_append(strings, item, strlen(item) + 1);
}

static const char *strings_find(const struct buffer *strings, const char *wanted)
{
    STRINGS_FOREACH(item, strings)
        if (strcmp(item, wanted) == 0)
            return item;
    return NULL;
}

void strings_remove(struct buffer *strings, const char *item)
{
    const char *found = strings_find(strings, item);
    if (!found)
        return;

    size_t offset = (size_t)(found - strings->data), length = strlen(found) + 1;
    strings->size -= length;
    memmove(strings->data + offset, found + length, strings->size - offset + 1);
}

bool strings_contain(const struct buffer *strings, const char *item)
{
    return strings_find(strings, item) != NULL;
}

size_t strings_count(const struct buffer *strings)
{
    size_t count = 0;

    STRINGS_FOREACH(item, strings)
        count++;
    return count;
}

void strings_join(const struct buffer *strings, const char *separator, struct buffer *text)
{
    STRINGS_FOREACH(item, strings) {
        if (item != strings->data)
            buffer_append(text, separator, strlen(separator));
        buffer_append(text, item, strlen(item));
    }
}

char **strings_array(const struct buffer *strings)
{
    char **array = must_calloc(strings_count(strings) + 1, sizeof *array), **next = array;

    STRINGS_FOREACH(item, strings)
        *next++ = (char *)item;
    return array;
}

const char *pairs_find(const struct buffer *pairs, const char *name)
{
    PAIRS_FOREACH(key, value, pairs)
        if (strcmp(key, name) == 0)
            return value;
    return NULL;
}
