/* Reads and writes `capacity` and `maximum-capacity`: 12.5, 2w, or [memory=4Gi,vcores=50%,yarn.io/gpu=1w]. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "import/import.h"

#include <math.h>

#define WEIGHT_MAX 10000 /* YARN's */
#define SHARE_MAX 10000  /* allot's, for weights and percentages */
#define LEGACY_KEY SCHEDULER_PREFIX "legacy-queue-mode.enabled"

static void set_uniform(struct yarn_capacity *capacity, enum yarn_share_kind kind, double value)
{
    capacity->mode = kind;
    for (size_t i = 0; i < AMOUNTS_MAX; i++)
        capacity->shares[i] = (struct yarn_share){kind, value};
}

static int read_item(struct import *import, struct yarn_capacity *capacity, char *item)
{
    struct settings *settings = import->settings;
    const struct property *source = capacity->source;
    char *text = item;
    const char *name = hadoop_trim(strsep(&text, "="));

    if (!text || !*(text = hadoop_trim(text))) {
        settings_note(settings, source, "%s has no amount, so it is ignored, as in YARN", name);
        return 0;
    }

    int resource = import_find_resource(import, source, name);
    if (resource < 0)
        return 0;

    size_t digits = strspn(text, "0123456789.");
    const char *suffix = hadoop_trim(text + digits);
    auto_free char *number = must(strndup(text, digits));
    struct yarn_share share = {strcmp(suffix, "%") == 0   ? YARN_PERCENT
                               : strcmp(suffix, "w") == 0 ? YARN_WEIGHT
                                                          : YARN_ABSOLUTE};
    if (!hadoop_parse_decimal(number, "", &share.value))
        return settings_refuse(settings, source, "%s=%s is not an amount such as 2, 4Gi, 50%% or 2w", name,
                               text);

    if (share.kind == YARN_ABSOLUTE &&
        !import_convert_amount(import, resource, share.value, suffix, &share.value)) {
        /* One of YARN's parsers skips the item, and the other only the unit. */
        settings_note(settings, source, "%s=%s has an unknown unit, so %s is ignored, as in YARN", name, text,
                      import->is_legacy ? "the item" : "the unit");
        if (import->is_legacy)
            return 0;
        import_convert_amount(import, resource, share.value, "", &share.value);
    }
    if (share.kind == YARN_WEIGHT && share.value > WEIGHT_MAX) {
        settings_note(settings, source, "%s=%s is cut to %dw", name, text, WEIGHT_MAX);
        share.value = WEIGHT_MAX;
    }
    if (capacity->shares[resource].kind != YARN_UNSET)
        settings_note(settings, source, "%s is given twice; the last one counts", name);
    capacity->shares[resource] = share;
    return 0;
}

static int read_vector(struct import *import, struct yarn_capacity *capacity)
{
    const struct property *source = capacity->source;
    const char *text = source->trimmed;
    auto_buffer struct buffer items = {0};

    if ((text[0] == '[') != (text[strlen(text) - 1] == ']'))
        return settings_refuse(import->settings, source, "a bracket is missing from '%s'", text);
    if (text[0] != '[')
        settings_note(import->settings, source, "YARN would need this in square brackets");
    if (import->is_legacy && strchr(text, '%'))
        settings_note(import->settings, source, "YARN reads a percentage in brackets only if %s is false",
                      LEGACY_KEY);

    capacity->is_vector = true;
    capacity->mode = strchr(text, '%') ? YARN_UNSET : YARN_ABSOLUTE;
    hadoop_split(text, "[]<>,", &items);
    STRINGS_FOREACH(item, &items) {
        auto_free char *copy = must(strdup(item));
        int r = read_item(import, capacity, copy);
        if (r < 0)
            return r;
    }
    return 0;
}

static bool is_vector(const struct property *property)
{
    return strpbrk(property->trimmed, "[=") != NULL;
}

static int read_guarantee(struct import *import, struct yarn_queue *queue)
{
    struct yarn_capacity *capacity = &queue->capacity;
    const struct property *source = capacity->source = queue_setting(import, queue, "capacity");
    double value;

    if (!source)
        return 0;
    if (is_vector(source))
        return read_vector(import, capacity);

    if (hadoop_parse_decimal(source->trimmed, "", &value) && value >= 0 && value <= 100)
        set_uniform(capacity, YARN_PERCENT, value);
    else if (hadoop_parse_decimal(source->trimmed, "w", &value) && value >= 0 && value <= WEIGHT_MAX)
        set_uniform(capacity, YARN_WEIGHT, value);
    else if (strcmp(source->trimmed, "-1w") != 0) /* YARN's spelling of no weight */
        return settings_refuse(
            import->settings, source,
            "'%s' is not a number from 0 to 100, a weight from 0w to %dw, or amounts such as "
            "[memory=4096,vcores=2]",
            source->trimmed, WEIGHT_MAX);
    return 0;
}

static int read_maximum(struct import *import, struct yarn_queue *queue)
{
    struct yarn_capacity *maximum = &queue->maximum;
    const struct property *source = maximum->source = queue_setting(import, queue, "maximum-capacity");
    double percent = -1;

    if (!source)
        return 0;
    int r = is_vector(source) ? read_vector(import, maximum)
                              : settings_decimal(import->settings, source, &percent);
    if (r < 0)
        return r;
    if (percent >= 0 && percent < 100)
        set_uniform(maximum, YARN_PERCENT, percent);

    for (struct yarn_share *share = maximum->shares; share < maximum->shares + AMOUNTS_MAX; share++) {
        if (share->kind == YARN_WEIGHT && !import->is_legacy)
            return settings_refuse(import->settings, source, "a maximum cannot be a weight");
        if (share->kind == YARN_WEIGHT || (share->kind == YARN_PERCENT && share->value >= 100))
            *share = (struct yarn_share){0};
    }
    return 0;
}

/* YARN gives the root everything, whatever its capacity says; only the form matters, to validation. */
static void read_root(struct import *import, struct yarn_queue *root)
{
    static const char *const keys[] = {"capacity", "maximum-capacity"};

    set_uniform(&root->capacity, YARN_PERCENT, 100);
    for (size_t i = 0; i < ELEMENTS(keys); i++) {
        const struct property *property = queue_setting(import, root, keys[i]);
        double percent;
        if (!property ||
            (hadoop_parse_decimal(property->trimmed, "", &percent) && (percent == 100 || percent == -1)))
            continue;

        settings_note(import->settings, property, "no equivalent: the root is always the whole machine");
        if (i == 0 && strpbrk(property->trimmed, "[w"))
            root->capacity.mode = YARN_WEIGHT;
    }
}

int import_read_capacities(struct import *import)
{
    import->is_legacy = settings_flag(import->settings, settings_take(import->settings, LEGACY_KEY), true);

    YARN_QUEUES_FOREACH(queue, import) {
        if (!queue->parent) {
            read_root(import, queue);
            continue;
        }
        int r = read_guarantee(import, queue);
        if (r == 0)
            r = read_maximum(import, queue);
        if (r < 0)
            return r;
    }
    return 0;
}

/* With no exponent, and cut to the six decimals that allotd keeps: rounding up could take a sum past 100. */
static struct short_text format_share(double value)
{
    struct short_text result;
    int length =
        snprintf(result.text, sizeof result.text, "%.6f", floor(fmin(value, SHARE_MAX) * 1e6 + 1e-4) / 1e6);

    while (result.text[length - 1] == '0')
        length--;
    result.text[length - (result.text[length - 1] == '.')] = '\0';
    return result;
}

static void write_share(struct import *import, int node, const char *key, struct yarn_share share)
{
    if (share.kind != YARN_ABSOLUTE)
        output_value(import->output, node, key, "%s%c", format_share(share.value).text,
                     share.kind == YARN_PERCENT ? '%' : 'w');
    else if (strcmp(key, RESOURCE_MEMORY) == 0)
        output_value(import->output, node, key, "%s", format_memory((uint64_t)share.value).text);
    else
        output_value(import->output, node, key, "%.0f", share.value);
}

void import_write_capacity(struct import *import, int node, const char *key,
                           const struct yarn_capacity *capacity)
{
    const struct yarn_share *shares = capacity->shares;
    bool is_uniform = !capacity->is_vector && !capacity->is_spelled_out;
    int vector = 0;

    for (size_t i = 1; i < import->n_resources; i++)
        is_uniform &= shares[i].value == shares[0].value;
    if (is_uniform) {
        if (shares[0].kind != YARN_UNSET)
            write_share(import, node, key, shares[0]);
        return;
    }
    for (size_t i = 0; i < import->n_resources; i++) {
        if (shares[i].kind == YARN_UNSET)
            continue;
        if (!vector)
            vector = output_mapping(import->output, node, key, OUTPUT_INLINE);
        write_share(import, vector, import->resources[i].name, shares[i]);
    }
}
