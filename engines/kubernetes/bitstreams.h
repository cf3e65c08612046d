/*
 * A device plugin is told nothing of a pod but its resources, so each bitstream in the admin's folder is a
 * resource too. Its "devices" are tickets, one for each card, and a container that has one gets that
 * bitstream.
 */
#pragma once

#include "node.h"

#define BITSTREAM_DOMAIN "bitstream.allot.io/"

/* Reads the folder again. */
void bitstreams_scan(struct node *node);
/* Appends the ids of a bitstream's tickets; none if its file has gone. */
void bitstreams_list_tickets(const struct node *node, const char *resource_name, struct buffer *ids);
/* The caller's to free. NULL if there is no such bitstream. */
char *bitstreams_path(const struct node *node, const char *resource_name);

static inline bool is_bitstream_resource(const char *resource_name)
{
    return strncmp(resource_name, BITSTREAM_DOMAIN, strlen(BITSTREAM_DOMAIN)) == 0;
}
