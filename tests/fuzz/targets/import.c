/* Hadoop's XML, as `allot config import-yarn` reads it. */
#include "configs.h"
#include "fuzz.h"
#include "import/yarn.h"

/* Whatever is imported must load. */
static void read_xml(const char *text, size_t size)
{
    auto_free char *path = scratch_file("capacity-scheduler.xml", text, size);
    auto_buffer struct buffer yaml = {}, notes = {};
    auto_config struct config config = {};
    struct allot_error err;

    if (succeeds(yarn_import(&path, 1, &yaml, &notes, &err), &err) &&
        config_from_text(&config, buffer_text(&yaml), yaml.size, &err) < 0) {
        fprintf(stderr, "%s\n%s\n", buffer_text(&yaml), err.message);
        abort();
    }
}

/* Lines of NAME=VALUE, made into XML, so that few changes are lost to its syntax. A name that does not start
 * with "yarn." is the scheduler's. */
static void read_properties(const char *text, size_t size)
{
    auto_free char *copy = must(strdup(text));
    auto_buffer struct buffer xml = {};

    buffer_printf(&xml, "<configuration>");
    for (char *rest = copy; rest;) {
        char *value = strsep(&rest, "\n"), *name = strsep(&value, "=");

        buffer_printf(&xml, "<property><name>%s%s</name><value>%s</value></property>\n",
                      strncmp(name, "yarn.", 5) == 0 ? "" : "yarn.scheduler.capacity.", name, value ?: "");
    }
    buffer_printf(&xml, "</configuration>");
    read_xml(xml.data, xml.size);
}

const struct parser parsers[] = {{'x', read_xml}, {'p', read_properties}, {}};
