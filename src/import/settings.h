/* Hadoop's properties, read as its Configuration class reads them. Each remembers where it was set and
 * whether it was looked up, so that none is dropped in silence. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <stdint.h>
#include <uthash.h>

#define SCHEDULER_PREFIX "yarn.scheduler.capacity."

struct property {
    char *name;
    char *written; /* NULL if it is only declared final */
    char *value;   /* with variables replaced; set by the first look-up */
    char *trimmed;
    const char *path;
    size_t line;
    bool is_final;
    bool is_used;
    UT_hash_handle hh;
};

struct settings {
    struct property *properties;
    struct buffer *notes;
    struct allot_error *err;
};

int settings_read_xml(struct settings *settings, const char *path);
/* Copies the name, the written value, the place and the finality. */
void settings_define(struct settings *settings, const struct property *definition);
void settings_done(struct settings *settings);

/* The property with that name, or NULL. The caller now answers for it. */
const struct property *settings_take(struct settings *settings, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* These put the property's file, line and name before the message. */
void settings_note(struct settings *settings, const struct property *property, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define settings_refuse(settings, property, ...)                                                             \
    (error_format((settings)->err, 0, __VA_ARGS__),                                                          \
     error_wrap((settings)->err, EINVAL, "%s:%zu: %s", (property)->path, (property)->line,                   \
                (property)->name))

/* These leave the output as it is if `property` is NULL. */
int settings_integer(struct settings *settings, const struct property *property, int64_t *value);
int settings_decimal(struct settings *settings, const struct property *property, double *value);
bool settings_flag(struct settings *settings, const struct property *property, bool fallback);

/* Takes a finite number as Java writes it, followed by exactly `suffix`. */
bool hadoop_parse_decimal(const char *text, const char *suffix, double *ret_value);
/* Shortens `text` in place. */
char *hadoop_trim(char *text);
/* Adds the trimmed items that are not empty. */
void hadoop_split(const char *text, const char *separators, struct buffer *strings);
