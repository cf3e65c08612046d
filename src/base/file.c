#include "base/file.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdarg.h>
#include <sys/stat.h>

int fd_read_all(int fd, size_t max_bytes, struct buffer *content)
{
    for (;;) {
        char chunk[8192];
        ssize_t size = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (size <= 0)
            return size < 0 ? -errno : 0;
        if (content->size + (size_t)size > max_bytes)
            return -EFBIG;
        buffer_append(content, chunk, (size_t)size);
    }
}

int file_read(int dir_fd, const char *path, size_t max_bytes, struct buffer *content)
{
    auto_close int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? -errno : fd_read_all(fd, max_bytes, content);
}

int fd_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (written < 0)
            return -errno;
        done += (size_t)written;
    }
    return 0;
}

int file_printf(int dir_fd, const char *path, const char *format, ...)
{
    auto_close int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;

    char text[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return fd_write_all(fd, text, strlen(text));
}

const char *text_field(const char *text, const char *key)
{
    for (const char *found = strstr(text, key); found; found = strstr(found + 1, key))
        if (found == text || found[-1] == '\n')
            return found + strlen(key);
    return NULL;
}

int make_directories(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0)
        return chmod(path, mode) < 0 ? -errno : 0;
    if (errno != ENOENT || !*path)
        return errno == EEXIST ? 0 : -errno;

    auto_free char *copy = must(strdup(path));
    int r = make_directories(dirname(copy), 0755);
    if (r < 0)
        return r;
    if (mkdir(path, mode) < 0)
        return errno == EEXIST ? 0 : -errno;
    return chmod(path, mode) < 0 ? -errno : 0;
}

char *boot_id(void)
{
    auto_buffer struct buffer line = {0};

    file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", SIZE_MAX, &line);
    return must(strndup(buffer_text(&line), strcspn(buffer_text(&line), "\n")));
}
