#include "entry.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/trim.h"
#include "base/units.h"
#include "protocol/json.h"
#include "variables.h"

#define SCORE_MAX 65535

struct reader {
    struct report *report;
    json_t *variables;
    const char *key;
    const char *mistake; /* the first */
};

/* `name` is NULL for an item of a list. */
typedef void item_reader(struct reader *reader, const char *name, json_t *value);

const char *json_kind(const json_t *value)
{
    static const char *const kinds[] = {[JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",
                                        [JSON_STRING] = "text",      [JSON_NULL] = "null",
                                        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number",
                                        [JSON_TRUE] = "true",        [JSON_FALSE] = "false"};

    return kinds[json_typeof(value)];
}

#define complain(reader, ...)                                                                                \
    ((reader)->mistake = (reader)->mistake ?: report_text((reader)->report, __VA_ARGS__))

static void wrong_type(struct reader *reader, const char *name, const char *wanted, const json_t *value)
{
    complain(reader, "'%s%s%s' must be %s, not %s", reader->key, name ? "." : "", name ?: "", wanted,
             json_kind(value));
}

static bool is_within(json_int_t number, json_int_t most)
{
    return number >= 0 && number <= most;
}

static bool is_score(const json_t *value)
{
    return json_is_integer(value) && is_within(json_integer_value(value), SCORE_MAX);
}

static bool read_any_node(struct reader *reader, json_t *value, struct allot_node *node)
{
    json_error_t error;
    json_int_t major = 0, minor = 0;
    const char *type = "c";

    if (json_is_string(value)) {
        node->path = json_string_value(value);
    } else if (!json_is_object(value)) {
        complain(reader, "'%s' must hold paths, not %s", reader->key, json_kind(value));
        return false;
    } else if (json_unpack_ex(value, &error, JSON_STRICT, "{s:s, s:I, s:I, s?s}", "path", &node->path,
                              "major", &major, "minor", &minor, "type", &type) < 0) {
        complain(reader, "'%s': a node is a path, or has path, major, minor and perhaps type: %s",
                 reader->key, error.text);
        return false;
    } else if ((strcmp(type, "c") != 0 && strcmp(type, "b") != 0) || !is_within(major, MAJOR_MAX) ||
               !is_within(minor, MINOR_MAX)) {
        complain(reader, "'%s': %s needs a type of c or b, a major up to %d and a minor up to %d",
                 reader->key, node->path, MAJOR_MAX, MINOR_MAX);
        return false;
    } else {
        *node = (struct allot_node){node->path, type[0], (uint32_t)major, (uint32_t)minor};
    }
    if (node->path[0] != '/')
        complain(reader, "'%s': '%s' is not an absolute path", reader->key, node->path);
    return node->path[0] == '/';
}

static void read_node(struct reader *reader, const char *name, json_t *value)
{
    struct allot_node node = {0};

    if (read_any_node(reader, value, &node))
        report_node(reader->report, node);
}

static void read_shared_node(struct reader *reader, const char *name, json_t *value)
{
    struct allot_node node = {0};

    if (read_any_node(reader, value, &node))
        report_shared_node(reader->report, node);
}

static void read_process(struct reader *reader, const char *name, json_t *value)
{
    json_error_t error;
    json_int_t pid = 0;
    double mib = 0;

    if (json_unpack_ex(value, &error, JSON_STRICT, "{s:I, s?F}", "pid", &pid, "memory", &mib) < 0) {
        complain(reader, "'processes': each has a pid and perhaps memory: %s", error.text);
    } else if (!is_within(pid, INT32_MAX) || mib < 0 || mib > (double)AMOUNT_MAX) {
        complain(reader, "'processes': the pid or memory of process %lld is out of range", pid);
    } else {
        report_process(reader->report, (uint32_t)pid, (uint64_t)(mib * (1 << 20)));
        report_user(reader->report, (uint32_t)pid);
    }
}

static const char *read_text_or_number(struct reader *reader, const char *name, const json_t *value)
{
    if (json_is_integer(value))
        return report_text(reader->report, "%lld", json_integer_value(value));
    if (json_is_real(value))
        return report_text(reader->report, "%.15g", json_real_value(value));
    if (!json_is_string(value))
        wrong_type(reader, name, "text or a number", value);
    return json_string_value(value);
}

static void read_attribute(struct reader *reader, const char *name, json_t *value)
{
    auto_free char *text = must(strdup(read_text_or_number(reader, name, value) ?: ""));

    /* Drivers pad their fields, and no job would ask with the padding. */
    if (strcmp(name, VARIABLES_ATTRIBUTE) == 0)
        complain(reader, "the attribute '%s' is made from the device's 'env'", name);
    else
        report_attribute(reader->report, name, "%s", trim(text, " \t\r\n"));
}

static void read_variable(struct reader *reader, const char *name, json_t *value)
{
    const char *text = read_text_or_number(reader, name, value);

    if (!variables_is_name(name, strlen(name)))
        complain(reader, "'env': '%s' is not a variable's name", name);
    else if (text)
        json_object_set_new(reader->variables, name, json_string(text));
}

static void read_reading(struct reader *reader, const char *name, json_t *value)
{
    if (json_is_number(value))
        report_reading(reader->report, name, json_number_value(value));
    else
        wrong_type(reader, name, "a number", value);
}

static void check_link(struct reader *reader, const char *name, json_t *value)
{
    if (!is_score(value))
        complain(reader, "'links.%s' must be a whole number from 0 to %d", name, SCORE_MAX);
}

static const struct field {
    const char *key;
    json_type type;
    item_reader *read_item;
    size_t text_offset; /* in struct allot_device */
} fields[] = {
    {"id", JSON_STRING, NULL, offsetof(struct allot_device, id)},
    {"name", JSON_STRING, NULL, offsetof(struct allot_device, name)},
    {"nodes", JSON_ARRAY, read_node},
    {"shared_nodes", JSON_ARRAY, read_shared_node},
    {"attributes", JSON_OBJECT, read_attribute},
    {"env", JSON_OBJECT, read_variable},
    {"fault", JSON_STRING, NULL, offsetof(struct allot_device, fault)},
    {"failure", JSON_STRING, NULL, offsetof(struct allot_device, failure)},
    {"sysfs_path", JSON_STRING, NULL, offsetof(struct allot_device, sysfs_path)},
    {"links", JSON_OBJECT, check_link},
    {"readings", JSON_OBJECT, read_reading},
    {"processes", JSON_ARRAY, read_process},
};

static void read_field(struct reader *reader, const struct field *field, json_t *value)
{
    const char *name;
    json_t *item;

    if (json_typeof(value) != field->type) {
        wrong_type(reader, NULL,
                   field->type == JSON_STRING  ? "text"
                   : field->type == JSON_ARRAY ? "a list"
                                               : "an object",
                   value);
        /* A lone node outside its list is still to be denied. */
        if (field->type == JSON_ARRAY)
            field->read_item(reader, NULL, value);
    } else if (field->type == JSON_STRING) {
        /* In a shell's template, an unset "$fault" means that there is none. */
        if (json_string_length(value) > 0)
            *(const char **)((char *)&reader->report->device + field->text_offset) = json_string_value(value);
    } else if (field->type == JSON_ARRAY) {
        for (size_t i = 0; i < json_array_size(value); i++)
            field->read_item(reader, NULL, json_array_get(value, i));
    } else {
        json_object_foreach(value, name, item)
            if (!json_is_null(item))
                field->read_item(reader, name, item);
    }
}

static void read_member(struct reader *reader, json_t *value)
{
    auto_buffer struct buffer known = {0};

    for (const struct field *field = fields; field < fields + ELEMENTS(fields); field++)
        if (strcmp(field->key, reader->key) == 0) {
            if (!json_is_null(value))
                read_field(reader, field, value);
            return;
        }
    for (size_t i = 0; i < ELEMENTS(fields); i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", fields[i].key);
    complain(reader, "unknown key '%s'; a device takes %s", reader->key, buffer_text(&known));
}

int entry_read(json_t *entry, struct report *report, struct allot_error *err)
{
    auto_json json_t *variables = must(json_object());
    struct reader reader = {report, variables};
    json_t *value;

    if (!json_is_object(entry))
        return error_say(err, EINVAL, "a device must be an object, not %s", json_kind(entry));
    json_object_foreach(entry, reader.key, value)
        read_member(&reader, value);
    if (json_object_size(variables) > 0) {
        auto_free char *text = must(json_dumps(variables, JSON_COMPACT));

        report_attribute(report, VARIABLES_ATTRIBUTE, "%s", text);
    }
    if (!report->device.id)
        complain(&reader, "it has no 'id'");
    return reader.mistake ? error_say(err, EINVAL, "%s", reader.mistake) : 0;
}

void entry_send_links(json_t *entry, struct allot_device_sink *sink)
{
    const char *id = json_string_value(json_object_get(entry, "id")), *other_id;
    json_t *score;

    json_object_foreach(json_object_get(entry, "links"), other_id, score)
        if (id && is_score(score))
            sink->link(sink, id, other_id, (unsigned)json_integer_value(score));
}
