#pragma once

#include <stddef.h>

/* The fixed-size packets to and from a shim. Each follows a letter for its kind, and a byte for its size. */
void read_shim_packets(const char *text, size_t size);
