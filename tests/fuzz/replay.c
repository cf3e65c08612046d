/* In place of libFuzzer, gives a target each file in a folder: the inputs that once showed a fault. */
#include "base/file.h"
#include "fuzz.h"

int main(int argc, char **argv)
{
    assert(argc == 2);
    auto_closedir DIR *folder = opendir(argv[1]);
    size_t count = 0;

    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        auto_buffer struct buffer input = {};
        if (entry->d_name[0] == '.')
            continue;

        fprintf(stderr, "%s\n", entry->d_name);
        int r = file_read(dirfd(folder), entry->d_name, SIZE_MAX, &input);
        assert(r == 0);
        r = LLVMFuzzerTestOneInput((const uint8_t *)input.data, input.size);
        assert(r == 0);
        count++;
    }
    return count > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
