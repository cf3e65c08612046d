/* The processes that have run something on a card's compute engines, which a desktop leaves alone. */
#pragma once

#include "common/report.h"
#include "common/settings.h"

/* Appends to `clients`, which only the next function reads. */
void clients_find(const struct roots *roots, struct buffer *clients);
void clients_report(const struct buffer *clients, const char *pci_address, struct report *report);
