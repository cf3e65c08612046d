#include "import/settings.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <math.h>
#include <stdarg.h>

#define SUBSTITUTIONS_MAX 20 /* Hadoop's own limit */
#define EXPANDED_MAX_BYTES (1 << 20)

char *hadoop_trim(char *text)
{
    while (*text && (unsigned char)*text <= ' ')
        text++;
    for (size_t length = strlen(text); length > 0 && (unsigned char)text[length - 1] <= ' '; length--)
        text[length - 1] = '\0';
    return text;
}

void hadoop_split(const char *text, const char *separators, struct buffer *strings)
{
    auto_free char *copy = must(strdup(text));

    for (char *rest = copy; rest;) {
        const char *item = hadoop_trim(strsep(&rest, separators));
        if (*item)
            strings_add(strings, item);
    }
}

bool hadoop_parse_decimal(const char *text, const char *suffix, double *ret_value)
{
    char *end;
    double value = strtod(text, &end);

    if (end == text || !isfinite(value))
        return false;
    end += *end && strchr("fFdD", *end);
    if (strcmp(end + strspn(end, " "), suffix) != 0)
        return false;
    *ret_value = value == 0 ? 0 : value; /* never -0 */
    return true;
}

void settings_note(struct settings *settings, const struct property *property, const char *format, ...)
{
    char message[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    auto_free char *note =
        must_format("%s:%zu: %s: %s", property->path, property->line, property->name, message);
    strings_add(settings->notes, note);
}

static struct property *find(const struct settings *settings, const char *name)
{
    struct property *property;

    HASH_FIND_STR(settings->properties, name, property);
    return property;
}

void settings_define(struct settings *settings, const struct property *definition)
{
    struct property *property = find(settings, definition->name);

    if (!property) {
        property = must_calloc(1, sizeof *property);
        *property = (struct property){
            .name = must(strdup(definition->name)), .path = definition->path, .line = definition->line};
        HASH_ADD_KEYPTR(hh, settings->properties, property->name, strlen(property->name), property);
    }
    if (!definition->written) {
        settings_note(settings, definition, "is empty, which YARN takes as not set");
    } else if (property->is_final) {
        settings_note(settings, definition, "ignored, because %s:%zu is final", property->path,
                      property->line);
    } else {
        if (property->written)
            settings_note(settings, property, "overridden by the duplicate at %s:%zu", definition->path,
                          definition->line);
        text_assign(&property->written, definition->written);
        property->path = definition->path;
        property->line = definition->line;
    }
    property->is_final |= definition->is_final;
}

void settings_done(struct settings *settings)
{
    struct property *property = settings->properties;

    HASH_CLEAR(hh, settings->properties);
    while (property) {
        struct property *next = property->hh.next;
        free(property->name);
        free(property->written);
        free(property->value);
        free(property->trimmed);
        free(property);
        property = next;
    }
}

/* The first ${name} with no other inside it. */
static const char *find_reference(const char *text, size_t *ret_length)
{
    for (const char *start = strstr(text, "${"); start; start = strstr(start + 2, "${")) {
        size_t name_length = strcspn(start + 2, "}$ ");
        if (name_length > 0 && start[2 + name_length] == '}') {
            *ret_length = name_length + 3;
            return start;
        }
    }
    return NULL;
}

/* NAME, NAME-IF_UNSET or NAME:-IF_UNSET_OR_EMPTY. */
static const char *environment_value(const char *expression)
{
    const char *dash = strchr(expression, '-');
    if (!dash)
        return getenv(expression);

    bool replaces_empty = dash > expression && dash[-1] == ':';
    auto_free char *name = must(strndup(expression, (size_t)(dash - expression) - replaces_empty));
    const char *value = getenv(name);
    return !value || (replaces_empty && !*value) ? dash + 1 : value;
}

static const char *variable_value(struct settings *settings, const char *name)
{
    const char *value = strncmp(name, "env.", 4) == 0 ? environment_value(name + 4) : NULL;
    struct property *property = value ? NULL : find(settings, name);

    if (!property)
        return value;
    /* One of YARN's own settings still has to be accounted for in its own right. */
    property->is_used |= strncmp(name, "yarn.", 5) != 0;
    return property->written;
}

static char *expand(struct settings *settings, const struct property *property)
{
    char *text = must(strdup(property->written));
    size_t length;
    int substitutions = 0;

    for (const char *start; (start = find_reference(text, &length));) {
        auto_free char *name = must(strndup(start + 2, length - 3));
        const char *value = variable_value(settings, name);
        if (!value || substitutions++ == SUBSTITUTIONS_MAX || strlen(text) > EXPANDED_MAX_BYTES) {
            settings_note(settings, property, "${%s} %s, and stays as it is written", name,
                          value ? "expands without end" : "is not defined");
            break;
        }

        char *replaced = must_format("%.*s%s%s", (int)(start - text), text, value, start + length);
        free(text);
        text = replaced;
    }
    return text;
}

const struct property *settings_take(struct settings *settings, const char *format, ...)
{
    auto_free char *name = NULL;
    va_list arguments;

    va_start(arguments, format);
    if (vasprintf(&name, format, arguments) < 0)
        name = NULL;
    va_end(arguments);

    struct property *property = find(settings, must(name));
    if (!property || !property->written)
        return NULL;
    if (!property->value) {
        property->value = expand(settings, property);
        auto_free char *copy = must(strdup(property->value));
        property->trimmed = must(strdup(hadoop_trim(copy)));
    }
    property->is_used = true;
    return property;
}

int settings_integer(struct settings *settings, const struct property *property, int64_t *value)
{
    if (!property)
        return 0;

    char *end;
    errno = 0;
    long long number = strtoll(property->trimmed, &end, strcasestr(property->trimmed, "0x") ? 16 : 10);
    if (errno || *end || end == property->trimmed)
        return settings_refuse(settings, property, "'%s' is not a whole number", property->trimmed);
    *value = number;
    return 0;
}

int settings_decimal(struct settings *settings, const struct property *property, double *value)
{
    if (property && !hadoop_parse_decimal(property->trimmed, "", value))
        return settings_refuse(settings, property, "'%s' is not a number such as 12.5", property->trimmed);
    return 0;
}

bool settings_flag(struct settings *settings, const struct property *property, bool fallback)
{
    if (!property)
        return fallback;
    if (strcasecmp(property->trimmed, "true") == 0)
        return true;
    if (strcasecmp(property->trimmed, "false") == 0)
        return false;
    settings_note(settings, property, "'%s' is neither true nor false, so YARN takes it as %s",
                  property->trimmed, fallback ? "true" : "false");
    return fallback;
}
