/* A YAML file, read within limits, whose every error names the file and line. */
#pragma once

#include "base/buffer.h"
#include "base/units.h"

#include <yaml.h>

struct document {
    const char *path;
    yaml_document_t yaml;
    struct allot_error *err;
    const char *subject;  /* the queue being read, to be named in errors; or NULL */
    struct buffer *notes; /* strings: what is doubtful but no error */
};

int document_load(struct document *document, const char *path, struct allot_error *err);
void document_done(struct document *document);

static inline size_t node_line(const yaml_node_t *node)
{
    return node->start_mark.line + 1;
}

/* Puts the node's place before the message that is already in the document's error. */
#define document_blame(document, node)                                                                       \
    error_wrap((document)->err, EINVAL, "%s:%zu%s%s", (document)->path, node_line(node),                     \
               (document)->subject ? ": queue " : "", (document)->subject ?: "")
#define document_reject(document, node, ...)                                                                 \
    (error_format((document)->err, 0, __VA_ARGS__), document_blame(document, node))

/* `what` names the node in errors. A node left blank is an empty mapping or list, but not a text. */
int document_text(struct document *document, const yaml_node_t *node, const char *what,
                  const char **ret_text);
int document_number(struct document *document, const yaml_node_t *node, const char *what,
                    number_parser *parse, uint64_t *ret_value);
int document_flag(struct document *document, const yaml_node_t *node, const char *what, bool *ret_flag);
/* One text, or a list of them. */
int document_texts(struct document *document, const yaml_node_t *node, const char *what,
                   struct buffer *strings);

/* Keys are given in lower case, and one that comes twice is an error. For a list, `key` is NULL. */
typedef int node_visitor(struct document *document, const char *key, const yaml_node_t *key_node,
                         const yaml_node_t *value, void *userdata);
int document_visit_mapping(struct document *document, const yaml_node_t *node, const char *what,
                           node_visitor *visit, void *userdata);
int document_visit_list(struct document *document, const yaml_node_t *node, const char *what,
                        node_visitor *visit, void *userdata);
/* The same, except that a single value is taken as a list of one. */
int document_visit_each(struct document *document, const yaml_node_t *node, const char *what,
                        node_visitor *visit, void *userdata);
