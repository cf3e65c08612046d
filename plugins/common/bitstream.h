/* Reads parts of a bitstream, whose every byte a user chose, and the UUIDs that name it and its card. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct bitstream_file {
    int fd;
    uint64_t size;
};

#define auto_bitstream_file __attribute__((cleanup(bitstream_close)))

/* -ENOEXEC unless it starts with the magic bytes, or with as many of them as it has. It must be closed even
 * after a failure. */
int bitstream_open(struct bitstream_file *file, const char *path, const char *format_name, const char *magic,
                   size_t magic_size, struct allot_error *err);
void bitstream_close(struct bitstream_file *file);

/* These two call the file truncated if it ends too soon. */
int bitstream_require_size(const struct bitstream_file *file, uint64_t size, struct allot_error *err);
int bitstream_read(const struct bitstream_file *file, uint64_t offset, void *ret_bytes, size_t size,
                   struct allot_error *err);

uint64_t little_endian(const uint8_t *bytes, size_t size);

#define UUID_BYTES 16
#define UUID_TEXT_SIZE 37

/* These write lower case with dashes; the nil UUID, which means none, is the empty text. */
void uuid_from_bytes(const uint8_t bytes[UUID_BYTES], char ret_text[UUID_TEXT_SIZE]);
/* Takes 32 hexadecimal digits in either case, with or without dashes. False for anything else, or NULL. */
bool uuid_from_text(const char *written, char ret_text[UUID_TEXT_SIZE]);
