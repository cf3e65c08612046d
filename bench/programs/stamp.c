/* The benchmark's job: about as small as `true`, but it leaves proof of when it ran. */
#include "span.h"
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    uint64_t start_nsec = now_nsec();

    if (argc != 3)
        errx(2, "usage: stamp FILE SLEEP_USEC");
    int fd = open(argv[1], O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0)
        err(1, "cannot open %s", argv[1]);

    int sleep_usec = (int)strtol(argv[2], NULL, 10);
    if (sleep_usec > 0)
        usleep(sleep_usec);
    return dprintf(fd, SPAN_FORMAT, start_nsec, now_nsec()) < 0;
}
