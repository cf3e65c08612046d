/* The parsers of the `internals` target that need a file apart, since they replace calls in what they
 * include. */
#pragma once

#include <stddef.h>

/* flags.c */
void read_cancel_range(const char *text, size_t size);
void read_flag_value(const char *text, size_t size);

/* lifelines.c: one packet from a shim */
void read_run_packet(const char *text, size_t size);
void read_attach_packet(const char *text, size_t size);

/* proc_text.c */
void read_lineage(const char *text, size_t size);
void read_container_status(const char *text, size_t size);
void read_mounts(const char *text, size_t size);
