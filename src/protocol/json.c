#include "protocol/json.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <ctype.h>

json_t *json_bytes(const char *bytes)
{
    if (!bytes)
        return NULL;

    json_t *valid = json_string(bytes);
    if (valid)
        return valid;

    auto_free char *escaped = malloc(3 * strlen(bytes) + 1);
    if (!escaped)
        return NULL;

    size_t size = 0;
    while (*bytes) {
        size_t length = utf8_sequence_length(bytes);
        if (length == 0) {
            size += (size_t)snprintf(escaped + size, 4, "%c%02x", '\0', (unsigned char)*bytes++);
        } else {
            memcpy(escaped + size, bytes, length);
            size += length;
            bytes += length;
        }
    }
    return json_stringn_nocheck(escaped, size);
}

char *json_dup_bytes(const json_t *string)
{
    const char *text = json_string_value(string);
    size_t length = json_string_length(string), size = 0;
    if (!text)
        return NULL;
    if (strlen(text) == length)
        return strdup(text);

    auto_free char *bytes = calloc(length + 1, 1);
    for (size_t i = 0; bytes && i < length; i++) {
        if (text[i]) {
            bytes[size++] = text[i];
            continue;
        }
        if (!isxdigit((unsigned char)text[i + 1]) || !isxdigit((unsigned char)text[i + 2]))
            return NULL;
        bytes[size] = (char)strtoul((char[]){text[i + 1], text[i + 2], '\0'}, NULL, 16);
        if (!bytes[size++])
            return NULL;
        i += 2;
    }
    return take_pointer(&bytes);
}

json_t *json_from_strings(const struct buffer *strings)
{
    json_t *array = json_array();

    STRINGS_FOREACH(item, strings)
        json_array_append_new(array, json_bytes(item));
    return array;
}

int json_to_strings(const json_t *array, struct buffer *strings)
{
    if (array && !json_is_null(array) && !json_is_array(array))
        return -EINVAL;

    for (size_t i = 0; i < json_array_size(array); i++) {
        auto_free char *bytes = json_dup_bytes(json_array_get(array, i));
        if (!bytes)
            return -EINVAL;
        strings_add(strings, bytes);
    }
    return 0;
}

uint64_t json_number_at(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

const char *json_text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}
