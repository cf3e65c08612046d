#include "config/document.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"

#include <ctype.h>
#include <fcntl.h>

#define SIZE_MAX_BYTES (1 << 20)
#define DEPTH_MAX 32
#define KEYS_MAX 1024
#define ALIASES_MAX 256

#define auto_parser __attribute__((cleanup(yaml_parser_delete)))

static void start_parser(yaml_parser_t *parser, const struct buffer *text)
{
    if (!yaml_parser_initialize(parser))
        must(NULL);
    yaml_parser_set_input_string(parser, (const unsigned char *)buffer_text(text), text->size);
}

static int syntax_error(const struct document *document, const yaml_parser_t *parser,
                        const struct buffer *text)
{
    size_t line = parser->problem_mark.line + 1;

    if (parser->error == YAML_READER_ERROR)
        for (size_t i = 0; i < parser->problem_offset && i < text->size; i++)
            line += text->data[i] == '\n';

    auto_free char *context =
        parser->context ? must_format(" %s from line %zu", parser->context, parser->context_mark.line + 1)
                        : NULL;
    bool tab_indented = strstr(buffer_text(text), "\n\t") != NULL;
    return error_say(document->err, EINVAL, "%s:%zu: %s%s%s", document->path, line,
                     parser->problem ?: "bad YAML", context ?: "",
                     tab_indented ? "; indent with spaces, not tabs"
                     : strstr(buffer_text(text), "\u00a0")
                         ? "; the file has no-break spaces, which YAML does not take for spaces"
                         : "");
}

/* A pass of its own, because libyaml's loader has no limits and is quadratic in nesting and in anchors. */
static int check_shape(const struct document *document, const struct buffer *text)
{
    auto_parser yaml_parser_t parser;
    int depth = 0, documents = 0, anchors = 0;

    start_parser(&parser, text);
    for (;;) {
        __attribute__((cleanup(yaml_event_delete))) yaml_event_t event = {0};
        if (!yaml_parser_parse(&parser, &event))
            return syntax_error(document, &parser, text);
        if (event.type == YAML_STREAM_END_EVENT)
            return 0;

        bool opens = event.type == YAML_MAPPING_START_EVENT || event.type == YAML_SEQUENCE_START_EVENT;
        depth += opens - (event.type == YAML_MAPPING_END_EVENT || event.type == YAML_SEQUENCE_END_EVENT);
        documents += event.type == YAML_DOCUMENT_START_EVENT;
        /* The anchor is the first member of each of these events. */
        anchors += (opens || event.type == YAML_SCALAR_EVENT || event.type == YAML_ALIAS_EVENT) &&
                   event.data.alias.anchor;

        size_t line = event.start_mark.line + 1;
        if (depth > DEPTH_MAX)
            return error_say(document->err, EINVAL, "%s:%zu: nested deeper than the limit of %d",
                             document->path, line, DEPTH_MAX);
        if (anchors > ALIASES_MAX)
            return error_say(document->err, EINVAL, "%s:%zu: more anchors and aliases than the limit of %d",
                             document->path, line, ALIASES_MAX);
        if (documents > 1 && event.type != YAML_DOCUMENT_START_EVENT &&
            event.type != YAML_DOCUMENT_END_EVENT &&
            !(event.type == YAML_SCALAR_EVENT && event.data.scalar.length == 0))
            return error_say(document->err, EINVAL, "%s:%zu: a second document; remove the '---' above it",
                             document->path, line);
    }
}

int document_load(struct document *document, const char *path, struct allot_error *err)
{
    auto_buffer struct buffer text = {0};

    *document = (struct document){.path = path, .err = err};
    int r = file_read(AT_FDCWD, path, SIZE_MAX_BYTES, &text);
    if (r == -EFBIG)
        return error_say(err, r, "%s is larger than the limit of 1 MiB", path);
    if (r < 0)
        return error_set(err, r, "cannot read %s", path);
    r = check_shape(document, &text);
    if (r < 0)
        return r;

    auto_parser yaml_parser_t parser;
    start_parser(&parser, &text);
    return yaml_parser_load(&parser, &document->yaml) ? 0 : syntax_error(document, &parser, &text);
}

void document_done(struct document *document)
{
    yaml_document_delete(&document->yaml);
}

static bool is_blank(const yaml_node_t *node)
{
    return !node || (node->type == YAML_SCALAR_NODE && node->data.scalar.length == 0);
}

int document_text(struct document *document, const yaml_node_t *node, const char *what, const char **ret_text)
{
    if (is_blank(node))
        return document_reject(document, node, "%s has no value", what);
    if (node->type != YAML_SCALAR_NODE)
        return document_reject(document, node, "%s takes a single value", what);
    if (strlen((const char *)node->data.scalar.value) != node->data.scalar.length)
        return document_reject(document, node, "%s contains a NUL", what);
    *ret_text = (const char *)node->data.scalar.value;
    return 0;
}

int document_flag(struct document *document, const yaml_node_t *node, const char *what, bool *ret_flag)
{
    const char *text;
    int r = document_text(document, node, what, &text);

    if (r < 0 || parse_flag(text, ret_flag, document->err) == 0)
        return r;
    error_prefix(document->err, "%s", what);
    return document_blame(document, node);
}

int document_number(struct document *document, const yaml_node_t *node, const char *what,
                    number_parser *parse, uint64_t *ret_value)
{
    const char *text;
    int r = document_text(document, node, what, &text);

    if (r == 0 && parse(text, ret_value, document->err) < 0) {
        error_prefix(document->err, "%s", what);
        return document_blame(document, node);
    }
    return r;
}

struct text_list {
    const char *what;
    struct buffer *strings;
};

static int add_text(struct document *document, const char *key, const yaml_node_t *key_node,
                    const yaml_node_t *value, void *userdata)
{
    struct text_list *list = userdata;
    const char *text;

    int r = document_text(document, value, list->what, &text);
    if (r == 0)
        strings_add(list->strings, text);
    return r;
}

int document_texts(struct document *document, const yaml_node_t *node, const char *what,
                   struct buffer *strings)
{
    return document_visit_each(document, node, what, add_text, &(struct text_list){what, strings});
}

int document_visit_mapping(struct document *document, const yaml_node_t *node, const char *what,
                           node_visitor *visit, void *userdata)
{
    if (is_blank(node))
        return 0;
    if (node->type != YAML_MAPPING_NODE)
        return document_reject(document, node, "%s must be 'key: value' pairs", what);
    if (node->data.mapping.pairs.top - node->data.mapping.pairs.start > KEYS_MAX)
        return document_reject(document, node, "%s has more keys than the limit of %d", what, KEYS_MAX);

    auto_buffer struct buffer seen = {0};
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top;
         pair++) {
        const yaml_node_t *key_node = yaml_document_get_node(&document->yaml, pair->key);
        const char *written;
        int r = document_text(document, key_node, "a key", &written);
        if (r < 0)
            return r;

        auto_free char *key = must(strdup(written));
        for (char *letter = key; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        if (strings_contain(&seen, key))
            return document_reject(document, key_node, "'%s' is given twice", key);
        strings_add(&seen, key);

        r = visit(document, key, key_node, yaml_document_get_node(&document->yaml, pair->value), userdata);
        if (r < 0)
            return r;
    }
    return 0;
}

int document_visit_list(struct document *document, const yaml_node_t *node, const char *what,
                        node_visitor *visit, void *userdata)
{
    if (is_blank(node))
        return 0;
    if (node->type != YAML_SEQUENCE_NODE)
        return document_reject(document, node, "%s must be a list, with '- ' before each entry", what);

    for (const yaml_node_item_t *item = node->data.sequence.items.start; item < node->data.sequence.items.top;
         item++) {
        int r = visit(document, NULL, NULL, yaml_document_get_node(&document->yaml, *item), userdata);
        if (r < 0)
            return r;
    }
    return 0;
}

int document_visit_each(struct document *document, const yaml_node_t *node, const char *what,
                        node_visitor *visit, void *userdata)
{
    if (node->type == YAML_SCALAR_NODE && !is_blank(node))
        return visit(document, NULL, NULL, node, userdata);
    return document_visit_list(document, node, what, visit, userdata);
}
