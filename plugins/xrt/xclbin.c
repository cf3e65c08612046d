/* The header of an xclbin, which XRT calls `struct axlf`. */
#include "xrt/xclbin.h"

#include "common/bitstream.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MAGIC "xclbin2"

enum {
    LENGTH_AT = 304,
    ROM_TIMESTAMP_AT = 320,
    MODE_AT = 332,
    INTERFACE_AT = 336,
    PLATFORM_AT = 352,
    PLATFORM_BYTES = 64,
    UUID_AT = 416,
    SECTION_COUNT_AT = 448,
    HEADER_BYTES = 456,
    SECTION_ENTRY_BYTES = 40,
    FIRST_EMULATION_MODE = 4,
    LAST_EMULATION_MODE = 6,
};

void board_of_platform(const char *platform, char ret_board[BOARD_SIZE])
{
    if (sscanf(platform, "%*[^_:]%*1[_:]%31[-a-zA-Z0-9]", ret_board) != 1)
        *ret_board = '\0';
}

static void name_requirement(const uint8_t *header, struct allot_bitstream *bitstream)
{
    /* Files for the older shells, which have a ROM timestamp, keep the ROM's UUID in this field. Others made
     * before xclbinutil began to fill it have nil. */
    if (little_endian(header + ROM_TIMESTAMP_AT, 8) == 0)
        uuid_from_bytes(header + INTERFACE_AT, bitstream->value);
    if (bitstream->value[0]) {
        snprintf(bitstream->attribute, sizeof bitstream->attribute, "interface");
        return;
    }

    char platform[PLATFORM_BYTES + 1] = "";
    memcpy(platform, header + PLATFORM_AT, PLATFORM_BYTES);
    board_of_platform(platform, bitstream->value);
    if (bitstream->value[0])
        snprintf(bitstream->attribute, sizeof bitstream->attribute, "board");
}

static int check_header(const struct bitstream_file *file, const uint8_t *header, struct allot_error *err)
{
    uint64_t length = little_endian(header + LENGTH_AT, 8), mode = little_endian(header + MODE_AT, 2);
    uint64_t n_sections = little_endian(header + SECTION_COUNT_AT, 4);

    if (length < HEADER_BYTES + n_sections * SECTION_ENTRY_BYTES)
        return error_say(err, EINVAL,
                         "its header is damaged: %" PRIu64 " sections do not fit in %" PRIu64 " bytes",
                         n_sections, length);
    if (mode >= FIRST_EMULATION_MODE && mode <= LAST_EMULATION_MODE)
        return error_say(err, EINVAL, "it was built for emulation, not for a card");
    return bitstream_require_size(file, length, err);
}

int xclbin_inspect(void *state, const char *path, struct allot_bitstream *ret_bitstream,
                   struct allot_error *err)
{
    auto_bitstream_file struct bitstream_file file = {-1};
    struct allot_bitstream bitstream = {ret_bitstream->size};
    uint8_t header[HEADER_BYTES];

    int r = bitstream_open(&file, path, "an xclbin", MAGIC, sizeof MAGIC, err);
    if (r == 0)
        r = bitstream_read(&file, 0, header, sizeof header, err);
    if (r == 0)
        r = check_header(&file, header, err);
    if (r != 0)
        return r;

    uuid_from_bytes(header + UUID_AT, bitstream.image);
    if (!bitstream.image[0])
        return error_say(err, EINVAL, "it has no UUID, so the driver would refuse it");
    name_requirement(header, &bitstream);
    *ret_bitstream = bitstream;
    return 0;
}
