#include "common/bitstream.h"

#include "base/cleanup.h"

#include <assert.h>
#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

int bitstream_open(struct bitstream_file *file, const char *path, const char *format_name, const char *magic,
                   size_t magic_size, struct allot_error *err)
{
    struct stat status;
    char start[16];

    assert(magic_size <= sizeof start);
    *file = (struct bitstream_file){open(path, O_RDONLY | O_CLOEXEC)};
    if (file->fd < 0 || fstat(file->fd, &status) < 0)
        return error_set(err, errno, "cannot open %s", path);
    file->size = (uint64_t)status.st_size;

    size_t present = MIN(magic_size, file->size);
    int r = bitstream_read(file, 0, start, present, err);
    if (r == 0 && (present == 0 || memcmp(start, magic, present) != 0))
        return error_say(err, ENOEXEC, "it is not %s", format_name);
    return r;
}

void bitstream_close(struct bitstream_file *file)
{
    close_fd(&file->fd);
}

int bitstream_require_size(const struct bitstream_file *file, uint64_t size, struct allot_error *err)
{
    if (file->size < size)
        return error_say(err, EINVAL,
                         "it is truncated: it has %" PRIu64 " bytes, and needs at least %" PRIu64, file->size,
                         size);
    return 0;
}

int bitstream_read(const struct bitstream_file *file, uint64_t offset, void *ret_bytes, size_t size,
                   struct allot_error *err)
{
    int r = bitstream_require_size(file, offset + size, err);
    if (r < 0)
        return r;

    ssize_t count = pread(file->fd, ret_bytes, size, (off_t)offset);
    return count == (ssize_t)size ? 0 : error_set(err, count < 0 ? errno : EIO, "cannot read it");
}

uint64_t little_endian(const uint8_t *bytes, size_t size)
{
    uint64_t number = 0;

    while (size > 0)
        number = number << 8 | bytes[--size];
    return number;
}

void uuid_from_bytes(const uint8_t bytes[UUID_BYTES], char ret_text[UUID_TEXT_SIZE])
{
    char *end = ret_text;

    *end = '\0';
    if (memcmp(bytes, (uint8_t[UUID_BYTES]){0}, UUID_BYTES) == 0)
        return;
    for (size_t i = 0; i < UUID_BYTES; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *end++ = '-';
        end += snprintf(end, 3, "%02x", bytes[i]);
    }
}

bool uuid_from_text(const char *written, char ret_text[UUID_TEXT_SIZE])
{
    uint8_t bytes[UUID_BYTES];

    if (!written)
        return false;
    for (size_t i = 0; i < UUID_BYTES; i++, written += 2) {
        written += *written == '-';
        if (!isxdigit((unsigned char)written[0]) || !isxdigit((unsigned char)written[1]))
            return false;
        bytes[i] = (uint8_t)strtoul((char[]){written[0], written[1], '\0'}, NULL, 16);
    }
    if (!*written)
        uuid_from_bytes(bytes, ret_text);
    return !*written;
}
