#include "plugin-host/cdi.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <fnmatch.h>
#include <sys/stat.h>
#include <yaml.h>

/* Where engines look. A spec in a later folder comes before one in an earlier. */
#define USUAL_FOLDERS "/etc/cdi:/var/run/cdi"
#define DEPTH_MAX 16
#define NODES_MAX 1'000'000

struct conversion {
    yaml_document_t yaml;
    size_t n_nodes; /* aliases can make a small file endless */
};

/* Every scalar becomes a string, since a name such as 0 is often written bare. */
static json_t *convert(struct conversion *from, int index, unsigned depth)
{
    const yaml_node_t *node = yaml_document_get_node(&from->yaml, index);
    if (!node || depth > DEPTH_MAX || ++from->n_nodes > NODES_MAX)
        return NULL;
    if (node->type == YAML_SCALAR_NODE)
        return json_bytes((const char *)node->data.scalar.value);

    if (node->type == YAML_SEQUENCE_NODE) {
        json_t *list = json_array();

        for (auto item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++)
            json_array_append_new(list, convert(from, *item, depth + 1));
        return list;
    }

    json_t *object = json_object();
    for (auto pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top; pair++) {
        auto_json json_t *key = convert(from, pair->key, depth + 1);

        json_object_set_new(object, json_string_value(key), convert(from, pair->value, depth + 1));
    }
    return object;
}

/* JSON is YAML too. */
static json_t *load(const char *path)
{
    struct conversion conversion = {};
    yaml_parser_t parser;
    json_t *spec = NULL;
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;

    yaml_parser_initialize(&parser);
    yaml_parser_set_input_file(&parser, file);
    if (yaml_parser_load(&parser, &conversion.yaml)) {
        spec = convert(&conversion, 1, 0);
        yaml_document_delete(&conversion.yaml);
    }
    yaml_parser_delete(&parser);
    fclose(file);
    return spec;
}

static const json_t *current_spec(json_t *cache, const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;

    auto_free char *stamp = must_format("%ju %jd %jd.%ld", (uintmax_t)status.st_ino, (intmax_t)status.st_size,
                                        (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    if (strcmp(json_text_at(json_object_get(cache, path), "stamp"), stamp) != 0)
        json_object_set_new(cache, path, json_pack("{s:s, s:o*}", "stamp", stamp, "spec", load(path)));
    return json_object_get(json_object_get(cache, path), "spec");
}

static json_t *edits_in(const json_t *spec, const char *name)
{
    const json_t *devices = json_object_get(spec, "devices");
    const char *kind = json_text_at(spec, "kind");
    size_t length = strlen(kind);

    if (strncmp(name, kind, length) != 0 || name[length] != '=')
        return NULL;
    for (size_t i = 0; i < json_array_size(devices); i++)
        if (strcmp(json_text_at(json_array_get(devices, i), "name"), name + length + 1) == 0)
            return json_pack("[O*O*]", json_object_get(spec, "containerEdits"),
                             json_object_get(json_array_get(devices, i), "containerEdits"));
    return NULL;
}

json_t *cdi_find_edits(json_t *cache, const char *name)
{
    auto_free char *folders = must(strdup(getenv("ALLOT_CDI_PATH") ?: USUAL_FOLDERS));
    json_t *found = NULL;

    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        auto_closedir DIR *directory = opendir(folder);

        for (const struct dirent *entry; directory && (entry = readdir(directory));) {
            if (fnmatch("*.@(json|yaml)", entry->d_name, FNM_EXTMATCH) != 0)
                continue;

            auto_free char *path = must_format("%s/%s", folder, entry->d_name);
            json_t *edits = edits_in(current_spec(cache, path), name);
            if (edits) {
                json_decref(found);
                found = edits;
            }
        }
    }
    return found;
}
