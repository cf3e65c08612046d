/* Prints the file names of the given device nodes that the kernel lets this process open, comma-separated. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    const char *separator = "";

    for (int i = 1; i < argc; i++) {
        /* A node with no driver behind it gives ENXIO, but only once the device filter has let it pass. */
        if (open(argv[i], O_RDWR | O_CLOEXEC) >= 0 || errno == ENXIO) {
            printf("%s%s", separator, basename(argv[i]));
            separator = ",";
        } else if (errno != EPERM) {
            perror(argv[i]);
            return 1;
        }
    }
    putchar('\n');
    return 0;
}
