/* Whole small files. These return a bare negative errno; the caller knows what the file means. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>
#include <sys/types.h>

/* Appends the rest of the file. -EFBIG past `max_bytes`. */
int fd_read_all(int fd, size_t max_bytes, struct buffer *content);
int file_read(int dir_fd, const char *path, size_t max_bytes, struct buffer *content);

int fd_write_all(int fd, const void *data, size_t size);
/* One write to a file that exists, as kernel interfaces want it. */
int file_printf(int dir_fd, const char *path, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* In text made of "key value" lines, what follows `key`; NULL if no line starts with it. */
const char *text_field(const char *text, const char *key);

/* Makes a directory and any missing parents. The mode is exact, whatever the umask. */
int make_directories(const char *path, mode_t mode);

/* Differs after each boot. The caller's to free; empty if it cannot be read. */
char *boot_id(void);
