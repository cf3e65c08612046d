/* A growing run of bytes, and the list of strings built on it. Zeroed means empty. */
#pragma once

#include <stddef.h>
#include <string.h>

struct buffer {
    char *data; /* NULL, or followed by a NUL that `size` does not count */
    size_t size;
    size_t capacity;
};

#define auto_buffer __attribute__((cleanup(buffer_clear)))

void buffer_clear(struct buffer *buffer);
void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_printf(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Returns whether it changed. */
bool buffer_assign(struct buffer *buffer, const void *data, size_t size);
bool buffer_equal(const struct buffer *buffer, const void *data, size_t size);

static inline const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

/* A buffer as an array of one type. */
#define VECTOR_FOREACH(type, item, buffer)                                                                   \
    for (type *item = (type *)(void *)(buffer)->data;                                                        \
         item && (char *)(item + 1) <= (buffer)->data + (buffer)->size; item++)

/* A buffer as a list of strings, each with its NUL: the form in which the kernel, the store and the shim all
 * take arguments and variables. */
#define STRINGS_FOREACH(item, buffer)                                                                        \
    for (const char *item = (buffer)->data; item && item < (buffer)->data + (buffer)->size;                  \
         item += strlen(item) + 1)

void strings_add(struct buffer *strings, const char *item);
void strings_remove(struct buffer *strings, const char *item);
bool strings_contain(const struct buffer *strings, const char *item);
size_t strings_count(const struct buffer *strings);
/* Appends the items to `text`. */
void strings_join(const struct buffer *strings, const char *separator, struct buffer *text);
/* A NULL-terminated array that points into the list. Free only the array. */
char **strings_array(const struct buffer *strings);

/* A list of strings as name, value, name, ... */
#define PAIRS_FOREACH(name, value, buffer)                                                                   \
    for (const char *name = (buffer)->data, *value;                                                          \
         name && name < (buffer)->data + (buffer)->size && (value = name + strlen(name) + 1);                \
         name = value + strlen(value) + 1)

/* The value, or NULL. */
const char *pairs_find(const struct buffer *pairs, const char *name);
