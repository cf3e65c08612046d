/* The device nodes that the drivers of aocl's boards make. Nothing here opens one. */
#pragma once

#include "aocl/cards.h"
#include "common/fpga.h"

major_lister nodes_list_majors;

/* Appends "NAME MAJOR:MINOR" strings for the nodes that may be cards, so that a change can be seen. */
void nodes_describe(const struct roots *roots, struct buffer *descriptions);

/* Sets a card's numbers from the node that has its physical name. */
bool nodes_find_numbers(const struct roots *roots, struct card *card);

/* To free. Where no node has the card's numbers, it is the link that udev would make for one. */
char *nodes_find_path(const struct roots *roots, const struct card *card);

/* The PCI function's folder in sysfs, to free; or NULL. */
char *nodes_find_function(const struct roots *roots, const struct card *card);

/* Whether any process has open the card's node or, given NULL, any node that may be a card. */
bool nodes_are_open(const struct roots *roots, const struct card *card);
