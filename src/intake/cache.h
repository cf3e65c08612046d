/*
 * The folder of copies. Each is named by its SHA-256, and its time is when it was last asked for. A link
 * named by a user's file's identity leads to the copy of it, which is why an unchanged file is read only
 * once.
 */
#pragma once

#include "intake/source.h"

/* Sets the hash in `facts`, if the file that they describe has a copy. */
bool cache_find(int cache_fd, struct source_facts *facts);

/* Copies the file in, durably. It first removes the least recently used of the copies that are not in use, to
 * keep within the budget and to leave the disk with room to spare. */
int cache_add(int cache_fd, const json_t *request, struct source_facts *facts, struct allot_error *err);
