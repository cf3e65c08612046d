/* What is said of devices, queues and jobs. */
#pragma once

#include "base/units.h"
#include "top/feed.h"
#include "top/grid.h"

#define GLYPH_FULL glyph("■", "#")
#define GLYPH_EXTRA glyph("▣", "+")
#define GLYPH_HOLLOW glyph("□", "-")
#define GLYPH_EMPTY glyph("·", ".")

struct grid panel_devices(const struct snapshot *snapshot);
struct grid panel_queues(const struct snapshot *snapshot);
struct grid panel_jobs(const struct snapshot *snapshot);

/* For bytes in JSON. Adds nothing if it is null. */
void line_add_bytes(struct line *line, enum style style, const json_t *string);
/* Unless the line is empty. */
void line_separate(struct line *line, const char *separator);

/* Of a resource, to be read at a glance: 2.5, or 31.2Gi. */
struct short_text format_quantity(const char *resource, double amount);
bool is_basic_resource(const char *resource);

static inline double json_real_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static inline bool json_text_is(const json_t *object, const char *key, const char *text)
{
    return strcmp(json_text_at(object, key), text) == 0;
}
