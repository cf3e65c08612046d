/* What is done about outsiders and idle holders. Zeroed means the defaults. */
#pragma once

#include "config/document.h"

struct outsider_settings {
    struct buffer ignored; /* strings: names of processes */
    bool only_shown;
};

struct idle_settings {
    uint64_t after_usec; /* 0: nothing is reclaimed */
    uint64_t grace_usec;
};

int read_outsiders(struct document *document, const yaml_node_t *node, struct outsider_settings *settings);
int read_idle(struct document *document, const yaml_node_t *node, struct idle_settings *settings);

/* Whether a process of this name is a well-known monitor or display server, or one that the config adds. */
bool outsiders_ignore(const struct outsider_settings *settings, const char *name);
