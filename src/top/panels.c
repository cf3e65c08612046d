#include "top/panels.h"

#include "base/cleanup.h"
#include "model/resource.h"

void line_add_bytes(struct line *line, enum style style, const json_t *string)
{
    auto_free char *bytes = json_dup_bytes(string);

    if (bytes)
        line_add(line, style, "%s", bytes);
}

void line_separate(struct line *line, const char *separator)
{
    if (line->width > 0)
        line_add(line, STYLE_FAINT, "%s", separator);
}

struct short_text format_quantity(const char *resource, double amount)
{
    bool is_memory = strcmp(resource, RESOURCE_MEMORY) == 0 && amount > 0;
    struct short_text result;

    if (is_memory && amount >= 1024)
        snprintf(result.text, sizeof result.text, amount < 100 * 1024 ? "%.3gGi" : "%.0fGi", amount / 1024);
    else
        snprintf(result.text, sizeof result.text, is_memory ? "%.0fMi" : "%.13g", amount);
    return result;
}

bool is_basic_resource(const char *resource)
{
    return strcmp(resource, RESOURCE_VCORES) == 0 || strcmp(resource, RESOURCE_MEMORY) == 0;
}
