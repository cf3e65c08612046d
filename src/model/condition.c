#include "model/condition.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/trim.h"

#include <ctype.h>
#include <inttypes.h>

#define WRITTEN_MAX_BYTES 512
#define RELATION_SIGNS "=!<>"
#define SPACES " \t\r\n"
#define OFFERS_LISTED_MAX 6

struct test {
    char name[WRITTEN_MAX_BYTES];
    char relation; /* its first sign */
    const char *value;
};

static struct test split_test(const char *text)
{
    size_t length = strcspn(text, RELATION_SIGNS);
    struct test test = {.relation = text[length], .value = strchr(text, '=') + 1};

    snprintf(test.name, sizeof test.name, "%.*s", (int)length, text);
    return test;
}

static const char *value_of(const struct device *device, const char *name)
{
    if (strcmp(name, "id") == 0)
        return device->id;
    if (strcmp(name, "name") == 0)
        return device->name;
    return strcmp(name, "plugin") == 0 ? device->plugin : device_attribute(device, name);
}

static bool is_word_part(char letter)
{
    return isalnum((unsigned char)letter) || (unsigned char)letter >= 0x80;
}

/* Whole words only, whatever is between them: "rtx3090" is in "GeForce RTX 3090", and "A10" is not in "A100".
 */
static bool starts_with_words(const char *text, const char *words, const char *end)
{
    bool any = false;

    for (; words < end; words++) {
        if (!is_word_part(*words))
            continue;
        while (*text && !is_word_part(*text))
            text++;
        if (tolower((unsigned char)*text++) != tolower((unsigned char)*words))
            return false;
        any = true;
    }
    return any && !is_word_part(*text);
}

static bool matches(const char *name, const char *actual, const char *wanted, size_t length)
{
    if (length == 1 && wanted[0] == '*')
        return true;
    if (strcmp(name, "model") != 0)
        return strlen(actual) == length && strncasecmp(actual, wanted, length) == 0;

    for (const char *start = actual; *start; start++)
        if ((start == actual || !is_word_part(start[-1])) &&
            starts_with_words(start, wanted, wanted + length))
            return true;
    return false;
}

static bool passes(const char *text, const struct device *device)
{
    struct test test = split_test(text);
    const char *actual = value_of(device, test.name);
    double number;

    if (test.relation == '<' || test.relation == '>')
        return actual && parse_decimal(actual, &number) &&
               (test.relation == '<' ? number <= strtod(test.value, NULL)
                                     : number >= strtod(test.value, NULL));

    bool is_equal = false;
    for (const char *choice = test.value; actual && choice && !is_equal;) {
        size_t length = strcspn(choice, "|");

        is_equal = matches(test.name, actual, choice, length);
        choice = choice[length] ? choice + length + 1 : NULL;
    }
    return is_equal == (test.relation == '=');
}

/* NULL if it is for another resource. */
static const char *test_for(const struct machine *machine, size_t resource, const char *condition)
{
    const char *name = machine->resources[resource].name;
    size_t length = strlen(name);

    return strncmp(condition, name, length) == 0 && condition[length] == ':' ? condition + length + 1 : NULL;
}

bool request_accepts(const struct machine *machine, const struct request *request,
                     const struct device *device)
{
    STRINGS_FOREACH(condition, &request->conditions) {
        const char *test = test_for(machine, device->resource, condition);

        if (test && !passes(test, device))
            return false;
    }
    return true;
}

void condition_add(const struct machine *machine, size_t resource, const char *name, const char *relation,
                   const char *value, struct request *request)
{
    auto_free char *condition =
        must_format("%s:%s%s%s", machine->resources[resource].name, name, relation, value);

    if (!strings_contain(&request->conditions, condition))
        strings_add(&request->conditions, condition);
}

static int read_value(const char *name, const char *relation, char *written, struct buffer *value,
                      struct allot_error *err)
{
    for (char *rest = written; rest;) {
        const char *choice = trim(strsep(&rest, "|"), SPACES);
        uint64_t mib = 0;
        double unused;

        if (!*choice || strpbrk(choice, RELATION_SIGNS) == choice)
            return error_say(err, EINVAL, "a value is missing");
        if (strchr("<>", relation[0]) &&
            (rest || (strcmp(name, "memory") != 0 && !parse_decimal(choice, &unused))))
            return error_say(err, EINVAL, "%s takes one number", relation);
        if (strcmp(name, "memory") == 0 && parse_memory(choice, &mib, err) < 0)
            return -EINVAL;

        if (strcmp(name, "memory") == 0)
            buffer_printf(value, "%" PRIu64 "%s", mib, rest ? "|" : "");
        else
            buffer_printf(value, "%s%s", choice, rest ? "|" : "");
    }
    return 0;
}

static bool any_device_passes(const struct machine *machine, size_t resource, const char *test)
{
    MACHINE_FOREACH_DEVICE(device, machine)
        if (device->resource == resource && passes(test, device))
            return true;
    return false;
}

/* If no device passes, it goes to all of them, so that the refusal says what each has instead. */
static int add_to_resources(const struct machine *machine, const char *named, const char *name,
                            const char *relation, const char *value, struct request *request,
                            struct allot_error *err)
{
    auto_free char *test = must_format("%s%s%s", name, relation, value);
    bool is_added = false;

    for (int must_pass = 1; must_pass >= 0 && !is_added; must_pass--)
        VECTOR_FOREACH(const struct demand, demand, &request->demands) {
            const struct resource *resource = &machine->resources[demand->resource];

            if (resource->of_devices && (!*named || strcmp(named, resource->name) == 0) &&
                (!must_pass || any_device_passes(machine, demand->resource, test))) {
                condition_add(machine, demand->resource, name, relation, value, request);
                is_added = true;
            }
        }
    return is_added ? 0
                    : error_say(err, EINVAL, "the job asks for no %s; add a count, such as -g 1",
                                *named ? named : "device");
}

static int add_written(const struct machine *machine, char *text, struct request *request,
                       struct allot_error *err)
{
    char *sign = text + strcspn(text, RELATION_SIGNS), relation[3] = "", resource[RESOURCE_NAME_MAX] = "";
    auto_buffer struct buffer value = {0};

    if (sign == text || !*sign || (sign[0] != '=' && sign[1] != '='))
        return error_say(err, EINVAL,
                         "write NAME=VALUE, NAME!=VALUE, NAME>=NUMBER or NAME<=NUMBER, quoted for the "
                         "shell, with | between choices");
    memcpy(relation, sign, sign[0] == '=' ? 1 : 2);
    *sign = '\0';
    for (char *letter = text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);

    const char *prefix = strchr(text, ':') ? trim(strsep(&text, ":"), SPACES) : NULL,
               *name = trim(text, SPACES);
    int r = prefix ? resource_canonical_name(prefix, resource, err) : 0;
    if (r == 0)
        r = read_value(name, relation, sign + strlen(relation), &value, err);
    return r < 0 ? r : add_to_resources(machine, resource, name, relation, buffer_text(&value), request, err);
}

int condition_add_written(const struct machine *machine, const char *written, struct request *request,
                          struct allot_error *err)
{
    if (strlen(written) >= WRITTEN_MAX_BYTES || strings_count(&request->conditions) >= CONDITIONS_MAX)
        return error_say(err, EINVAL, "a job may have up to %d conditions, each under %d bytes",
                         CONDITIONS_MAX, WRITTEN_MAX_BYTES);

    auto_free char *copy = must(strdup(written));
    int r = add_written(machine, trim(copy, SPACES), request, err);
    return r < 0 ? error_wrap(err, r, "'%s'", written) : 0;
}

static struct short_text shown_value(const char *name, const char *value)
{
    struct short_text text;

    if (strcmp(name, "memory") == 0 && *value && !value[strspn(value, "0123456789")])
        return format_memory(strtoull(value, NULL, 10));
    snprintf(text.text, sizeof text.text, "%s", value);
    return text;
}

void conditions_describe(const struct machine *machine, const struct request *request, size_t resource,
                         struct buffer *text)
{
    const char *joint = " with";

    STRINGS_FOREACH(condition, &request->conditions) {
        const char *own = test_for(machine, resource, condition);
        if (!own)
            continue;

        struct test test = split_test(own);
        buffer_printf(text, "%s %.*s%s", joint, (int)(test.value - own), own,
                      shown_value(test.name, test.value).text);
        joint = " and";
    }
}

static void describe_values(const struct machine *machine, size_t resource, const char *name,
                            struct buffer *text)
{
    auto_buffer struct buffer values = {0};
    size_t n_listed = 0;

    MACHINE_FOREACH_DEVICE(device, machine) {
        const char *value = device->resource == resource ? value_of(device, name) : NULL;

        if (value && !strings_contain(&values, value) && n_listed++ < OFFERS_LISTED_MAX)
            strings_add(&values, value);
    }
    buffer_printf(text, "; %s%s", values.size ? name : "none states its ", values.size ? " is " : name);
    STRINGS_FOREACH(value, &values)
        buffer_printf(text, "%s%s", value == values.data ? "" : " or ", shown_value(name, value).text);
    if (n_listed > OFFERS_LISTED_MAX)
        buffer_printf(text, " or another");
}

void conditions_describe_offer(const struct machine *machine, const struct request *request, size_t resource,
                               struct buffer *text)
{
    STRINGS_FOREACH(condition, &request->conditions) {
        const char *own = test_for(machine, resource, condition);

        if (own && strncmp(own, "plugin=", strlen("plugin=")) != 0)
            describe_values(machine, resource, split_test(own).name, text);
    }
}
