#include "common/cfg.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/trim.h"
#include "base/units.h"

#include <ctype.h>

#define SPACES " \t\r"

static char *lower(char *text)
{
    for (char *letter = text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return text;
}

int cfg_parse(const char *text, struct buffer *cfg, struct allot_error *err)
{
    auto_free char *copy = must(strdup(text));
    const char *section = "", *line_end = strchr(text, '\n') ? "\n" : "\r";
    size_t number = 0;
    uint64_t unused;

    for (char *rest = copy + byte_order_mark_length(copy); rest;) {
        char *line = strsep(&rest, line_end);
        size_t length = strcspn(line, "#");

        number++;
        line[length] = '\0';
        line = trim(line, SPACES);
        if (line[0] == '[' && line[strlen(line) - 1] == ']') {
            section = lower(trim(line, "[]" SPACES));
        } else if (strchr(line, '=')) {
            buffer_printf(cfg, "%s%s%s%c", section, *section ? "/" : "",
                          lower(trim(strsep(&line, "="), SPACES)), '\0');
            strings_add(cfg, trim(line, SPACES "\"'"));
        } else if (*line) {
            return refuse(err, YARN_BAD_CONFIG, "line %zu is neither KEY=VALUE nor [SECTION]", number);
        }
    }

    const char *least = cfg_text(cfg, "min.user.id");
    if (least && parse_count(least, &unused, err) < 0)
        return refuse(err, YARN_BAD_CONFIG, "min.user.id is not a number: '%s'", least);
    return 0;
}

const char *cfg_text(const struct buffer *cfg, const char *key)
{
    const char *value = pairs_find(cfg, key);

    return value && *value ? value : NULL;
}

void split_list(const char *list, const char *separators, struct buffer *items)
{
    auto_free char *copy = must(strdup(list ?: ""));

    for (char *rest = copy + byte_order_mark_length(copy); rest;) {
        const char *item = trim(strsep(&rest, separators), SPACES);
        if (*item)
            strings_add(items, item);
    }
}
