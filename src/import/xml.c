/* Hadoop's XML. Like Hadoop, this goes by the names of elements and not by their nesting. It opens no file
 * but the one that it is given. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "import/settings.h"

#include <expat.h>
#include <fcntl.h>

#define SIZE_MAX_MIB 16
#define DEPTH_MAX 64

struct reader {
    struct settings *settings;
    XML_Parser parser;
    struct property property; /* the one being read */
    struct buffer text;
    int depth;
    size_t n_properties;
};

static void note_unread(struct reader *reader, const char *what, const char *name)
{
    auto_free char *note =
        must_format("%s:%lu: the %s '%s' is not read; whatever it sets is missing", reader->property.path,
                    XML_GetCurrentLineNumber(reader->parser), what, name);
    strings_add(reader->settings->notes, note);
}

static const char *local_name(const char *name)
{
    const char *colon = strrchr(name, ':');

    return colon ? colon + 1 : name;
}

static void set_field(struct property *property, const char *field, const char *text)
{
    if (strcmp(field, "final") == 0) {
        property->is_final = strcmp(text, "true") == 0;
    } else if (strcmp(field, "value") == 0 && *text) {
        text_assign(&property->written, text);
    } else if (strcmp(field, "name") == 0 && *text) {
        auto_free char *copy = must(strdup(text));
        text_assign(&property->name, hadoop_trim(copy));
    }
}

static void start_element(void *userdata, const char *element, const char **attributes)
{
    struct reader *reader = userdata;
    const char *name = local_name(element);
    bool is_property = strcmp(name, "property") == 0;

    if (++reader->depth > DEPTH_MAX)
        XML_StopParser(reader->parser, XML_FALSE);
    if (is_property) {
        text_assign(&reader->property.name, NULL);
        text_assign(&reader->property.written, NULL);
        reader->property.is_final = false;
    }
    if (is_property || strcmp(name, "name") == 0)
        reader->property.line = XML_GetCurrentLineNumber(reader->parser);
    if (strcmp(name, "name") == 0 || strcmp(name, "value") == 0 || strcmp(name, "final") == 0)
        buffer_clear(&reader->text);

    for (; attributes[0]; attributes += 2)
        if (is_property)
            set_field(&reader->property, local_name(attributes[0]), attributes[1]);
        else if (strcmp(name, "include") == 0 && strcmp(attributes[0], "href") == 0)
            note_unread(reader, "included file", attributes[1]);
}

static void end_element(void *userdata, const char *element)
{
    struct reader *reader = userdata;
    const char *name = local_name(element);

    reader->depth--;
    set_field(&reader->property, name, buffer_text(&reader->text));
    if (strcmp(name, "property") == 0 && reader->property.name) {
        settings_define(reader->settings, &reader->property);
        reader->n_properties++;
    }
}

static void add_text(void *userdata, const char *text, int length)
{
    buffer_append(&((struct reader *)userdata)->text, text, (size_t)length);
}

static int skip_external_entity(XML_Parser parser, const char *context, const char *base,
                                const char *system_id, const char *public_id)
{
    note_unread(XML_GetUserData(parser), "external entity", system_id);
    return XML_STATUS_OK;
}

static void skip_undefined_entity(void *userdata, const char *name, int is_parameter_entity)
{
    note_unread(userdata, "external entity", name);
}

static int parse(struct reader *reader, const struct buffer *content)
{
    XML_Parser parser = reader->parser;
    const char *path = reader->property.path;

    XML_SetUserData(parser, reader);
    XML_SetElementHandler(parser, start_element, end_element);
    XML_SetCharacterDataHandler(parser, add_text);
    XML_SetExternalEntityRefHandler(parser, skip_external_entity);
    XML_SetSkippedEntityHandler(parser, skip_undefined_entity);
    if (XML_Parse(parser, buffer_text(content), (int)content->size, XML_TRUE) == XML_STATUS_OK)
        return 0;

    if (XML_GetErrorCode(parser) == XML_ERROR_ABORTED)
        return error_say(reader->settings->err, EINVAL, "%s:%lu: nested deeper than the limit of %d", path,
                         XML_GetCurrentLineNumber(parser), DEPTH_MAX);
    return error_say(reader->settings->err, EINVAL, "%s:%lu: bad XML: %s", path,
                     XML_GetCurrentLineNumber(parser), XML_ErrorString(XML_GetErrorCode(parser)));
}

int settings_read_xml(struct settings *settings, const char *path)
{
    auto_buffer struct buffer content = {0};
    int r = file_read(AT_FDCWD, path, SIZE_MAX_MIB << 20, &content);
    if (r == -EFBIG)
        return error_say(settings->err, r, "%s is larger than the limit of %d MiB", path, SIZE_MAX_MIB);
    if (r < 0)
        return error_set(settings->err, r, "cannot read %s", path);

    struct reader reader = {settings, must(XML_ParserCreate(NULL)), {.path = path}};
    r = parse(&reader, &content);
    if (r == 0 && reader.n_properties == 0) {
        auto_free char *note = must_format("%s: has no <property>, so nothing comes from it", path);
        strings_add(settings->notes, note);
    }
    XML_ParserFree(reader.parser);
    free(reader.property.name);
    free(reader.property.written);
    buffer_clear(&reader.text);
    return r;
}
