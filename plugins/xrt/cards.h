/* Alveo cards as sysfs shows them. A card is its user function, and is known by that one's PCI address. */
#pragma once

#include "common/fpga.h"

#define CARD_ID_PREFIX "xrt-"
#define USER_DRIVER "xocl"

major_lister cards_list_majors;

/* -ENODEV if there are none. */
int cards_report(const struct roots *roots, struct allot_device_sink *sink, struct allot_error *err);

/* Writes a UUID, or nothing for a blank card. */
int card_read_image(const struct roots *roots, const char *address, char *ret_image, struct allot_error *err);
