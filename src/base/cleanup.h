/* Resources that are released when their variable goes out of scope, and the means to hand them
 * over first. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ELEMENTS(array) (sizeof(array) / sizeof((array)[0]))

#define auto_free __attribute__((cleanup(free_pointer)))
#define auto_close __attribute__((cleanup(close_fd)))
#define auto_closedir __attribute__((cleanup(close_directory)))

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

static inline void close_fd(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline void close_directory(DIR **directory)
{
    if (*directory)
        closedir(*directory);
}

static inline int take_fd(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

#define take_pointer(variable)                                                                               \
    ({                                                                                                       \
        typeof(*(variable)) taken_ = *(variable);                                                            \
        *(variable) = NULL;                                                                                  \
        taken_;                                                                                              \
    })
