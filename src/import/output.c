#include "import/output.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <ctype.h>
#include <stdarg.h>

#define LINE_WIDTH 110

void output_init(struct output *output)
{
    *output = (struct output){0};
    if (!yaml_document_initialize(&output->yaml, NULL, NULL, NULL, true, true) ||
        !yaml_document_add_mapping(&output->yaml, NULL, YAML_BLOCK_MAPPING_STYLE))
        must(NULL);
}

void output_done(struct output *output)
{
    yaml_document_delete(&output->yaml);
}

static int add_scalar(struct output *output, const char *text, yaml_scalar_style_t style)
{
    return yaml_document_add_scalar(&output->yaml, NULL, (const yaml_char_t *)text, -1, style);
}

static int add_name(struct output *output, const char *name)
{
    static const char *const keywords[] = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"};
    bool is_plain = isalpha((unsigned char)name[0]);

    for (size_t i = 0; i < ELEMENTS(keywords); i++)
        is_plain &= strcasecmp(name, keywords[i]) != 0;
    return add_scalar(output, name, is_plain ? YAML_ANY_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE);
}

int output_attach(struct output *output, int parent, const char *key, int node)
{
    int key_node = key ? add_name(output, key) : 0;

    if (!parent || !node || (key && !key_node))
        output->is_broken = true;
    else if (key ? !yaml_document_append_mapping_pair(&output->yaml, parent, key_node, node)
                 : !yaml_document_append_sequence_item(&output->yaml, parent, node))
        must(NULL);
    return node;
}

int output_loose_mapping(struct output *output)
{
    return yaml_document_add_mapping(&output->yaml, NULL, YAML_BLOCK_MAPPING_STYLE);
}

int output_mapping(struct output *output, int parent, const char *key, enum output_style style)
{
    yaml_mapping_style_t form = style == OUTPUT_INLINE ? YAML_FLOW_MAPPING_STYLE : YAML_BLOCK_MAPPING_STYLE;

    return output_attach(output, parent, key, yaml_document_add_mapping(&output->yaml, NULL, form));
}

int output_list(struct output *output, int parent, const char *key, enum output_style style)
{
    yaml_sequence_style_t form =
        style == OUTPUT_INLINE ? YAML_FLOW_SEQUENCE_STYLE : YAML_BLOCK_SEQUENCE_STYLE;

    return output_attach(output, parent, key, yaml_document_add_sequence(&output->yaml, NULL, form));
}

void output_name(struct output *output, int parent, const char *key, const char *name)
{
    output_attach(output, parent, key, add_name(output, name));
}

void output_value(struct output *output, int parent, const char *key, const char *format, ...)
{
    char text[64];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    output_attach(output, parent, key, add_scalar(output, text, YAML_ANY_SCALAR_STYLE));
}

static int append_text(void *text, unsigned char *data, size_t size)
{
    buffer_append(text, data, size);
    return 1;
}

int output_write(struct output *output, struct buffer *text, struct allot_error *err)
{
    const yaml_node_t *root = yaml_document_get_root_node(&output->yaml);

    if (output->is_broken)
        return error_say(err, EINVAL, "a name that comes from the environment is not UTF-8");
    if (root->data.mapping.pairs.top == root->data.mapping.pairs.start)
        return 0;

    __attribute__((cleanup(yaml_emitter_delete))) yaml_emitter_t emitter;
    if (!yaml_emitter_initialize(&emitter))
        must(NULL);
    yaml_emitter_set_output(&emitter, append_text, text);
    yaml_emitter_set_unicode(&emitter, true);
    yaml_emitter_set_width(&emitter, LINE_WIDTH);
    if (!yaml_emitter_dump(&emitter, &output->yaml))
        return error_say(err, EINVAL, "cannot write the config: %s", emitter.problem ?: "out of memory");
    return 0;
}
