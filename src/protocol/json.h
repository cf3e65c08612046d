/* Bytes in JSON. Valid UTF-8 stands for itself; any other byte is U+0000 and two hex digits. No argument,
 * variable or path can hold a NUL, so ordinary text never needs escaping. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>
#include <stdint.h>

#define auto_json __attribute__((cleanup(json_release)))

static inline void json_release(json_t **json)
{
    json_decref(*json);
}

/* NULL for NULL, or if memory runs out. */
json_t *json_bytes(const char *bytes);
/* The decoded bytes, to be freed. NULL if it is not a string, holds a bad escape, or memory runs out. */
char *json_dup_bytes(const json_t *string);

json_t *json_from_strings(const struct buffer *strings);
/* Appends to a list of strings. A missing or null array is empty. -EINVAL if it is anything but
 * byte strings. */
int json_to_strings(const json_t *array, struct buffer *strings);

/* Lenient readers for what allot's own programs wrote: 0 and "" when the member is missing. */
uint64_t json_number_at(const json_t *object, const char *key);
const char *json_text_at(const json_t *object, const char *key);
