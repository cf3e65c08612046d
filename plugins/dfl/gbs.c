/* A .gbs file is a GUID, the length of some JSON, that JSON, and then the logic. */
#include "dfl/gbs.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "common/bitstream.h"

#include <inttypes.h>
#include <jansson.h>

#define MAGIC "XeonFPGA\xb7GBSv001"
#define MAGIC_BYTES (sizeof MAGIC - 1)
#define METADATA_AT (MAGIC_BYTES + 4)
/* Eight times what OPAE takes. */
#define METADATA_MAX_BYTES 65536

/* PACSign puts this before the logic, with the logic's length. */
#define SIGNATURE_MAGIC 0xB6EAFD19
#define SIGNATURE_BYTES 1024

static int parse_metadata(const char *text, size_t size, struct allot_bitstream *bitstream,
                          struct allot_error *err)
{
    json_error_t problem;
    json_auto_t *root = json_loadb(text, size, JSON_DISABLE_EOF_CHECK, &problem);
    if (!root)
        return error_say(err, EINVAL, "its metadata is not JSON from byte %d", problem.position);

    const json_t *image = json_object_get(root, "afu-image");
    if (!uuid_from_text(json_string_value(json_object_get(image, "interface-uuid")), bitstream->value) ||
        !bitstream->value[0])
        return error_say(err, EINVAL, "its metadata has no valid interface-uuid");
    snprintf(bitstream->attribute, sizeof bitstream->attribute, "interface");

    const json_t *cluster = json_array_get(json_object_get(image, "accelerator-clusters"), 0);
    if (!uuid_from_text(json_string_value(json_object_get(cluster, "accelerator-type-uuid")),
                        bitstream->image))
        return error_say(err, EINVAL, "its metadata has no valid accelerator-type-uuid");
    return 0;
}

/* Unsigned logic does not say how long it is. */
static int check_logic(const struct bitstream_file *file, uint64_t offset, struct allot_error *err)
{
    uint8_t start[8];
    int r = bitstream_read(file, offset, start, sizeof start, err);

    if (r == 0 && little_endian(start, 4) == SIGNATURE_MAGIC)
        return bitstream_require_size(file, offset + SIGNATURE_BYTES + little_endian(start + 4, 4), err);
    return r;
}

int gbs_inspect(const char *path, struct allot_bitstream *ret_bitstream, struct allot_error *err)
{
    auto_bitstream_file struct bitstream_file file = {-1};
    struct allot_bitstream bitstream = {ret_bitstream->size};
    uint8_t length[4];

    int r = bitstream_open(&file, path, "a .gbs file", MAGIC, MAGIC_BYTES, err);
    if (r == 0)
        r = bitstream_read(&file, MAGIC_BYTES, length, sizeof length, err);
    if (r != 0)
        return r;

    uint64_t size = little_endian(length, sizeof length);
    if (size > METADATA_MAX_BYTES)
        return error_say(err, EINVAL,
                         "its header is damaged: it claims %" PRIu64 " bytes of metadata, over %d", size,
                         METADATA_MAX_BYTES);

    auto_free char *metadata = must_calloc(1, size + 1);
    r = bitstream_read(&file, METADATA_AT, metadata, size, err);
    if (r == 0)
        r = parse_metadata(metadata, size, &bitstream, err);
    if (r == 0)
        r = check_logic(&file, METADATA_AT + size, err);
    if (r == 0)
        *ret_bitstream = bitstream;
    return r;
}
