/* What vendors' tools and admins' scripts print, plugins' settings, and bitstreams. */
#include "aocl/diagnose.h"
#include "common/bitstream.h"
#include "dfl/gbs.h"
#include "fuzz.h"
#include "nvidia/settings.h"
#include "plugins.h"
#include "static/matrix.h"
#include "xrt/xclbin.h"

static void read_diagnosis(const char *text, size_t size)
{
    auto_buffer struct buffer cards = {};

    diagnose_parse(text, &cards);
    assert(cards.size <= CARDS_MAX * sizeof(struct card));
    VECTOR_FOREACH(const struct card, card, &cards)
        assert(strncmp(card->alias, "acl", 3) == 0 && (card->fault[0] || card->physical_name[0]));
}

static void read_card_list(const char *text, size_t size)
{
    plugin_exercise("aocl", "discovery-script=list", text);
}

static void read_nec_list(const char *text, size_t size)
{
    plugin_exercise("nec", "script=list", text);
}

static void read_script_json(const char *text, size_t size)
{
    plugin_exercise("script", "resource=board\ncommand=list", text);
}

static void read_settings(const char *text, size_t size)
{
    auto_free char *aocl = must_format("discovery-script=list\n%s", text);
    auto_fake_host struct fake_host host;
    struct settings nvidia = {};
    struct allot_error err;

    fake_host_init(&host, text, "");
    succeeds(settings_read(&host.public, &nvidia, &err), &err);
    settings_done(&nvidia);
    plugin_exercise("aocl", aocl, "acl0/243:0");
    plugin_exercise("script", text, "[]");
    /* These two are paths. */
    if (!strstr(text, "nodes") && !strstr(text, "topology"))
        plugin_exercise("static", text, "");
}

static void read_matrix(const char *text, size_t size)
{
    auto_free char *path = scratch_file("matrix.txt", text, size);

    for (size_t count = 2; count <= 8; count *= 2) {
        __attribute__((cleanup(matrix_done))) struct matrix matrix = {};
        struct allot_error err;

        if (!succeeds(matrix_read(path, count, &matrix, &err), &err))
            continue;
        assert(matrix.n_gpus == count);
        for (size_t i = 0; i < count; i++) {
            assert(strlen(matrix.gpus[i].cpus ?: "") + strlen(matrix.gpus[i].numa ?: "") < size);
            for (size_t j = 0; j < i; j++)
                assert(matrix.scores[i * count + j] == matrix.scores[j * count + i]);
        }
    }
}

static void read_bitstream(const char *text, size_t size)
{
    auto_free char *path = scratch_file("bitstream", text, size);
    struct allot_bitstream bitstream = {sizeof bitstream};
    struct allot_error err;
    char again[UUID_TEXT_SIZE];

    if (succeeds(gbs_inspect(path, &bitstream, &err), &err) ||
        succeeds(xclbin_inspect(nullptr, path, &bitstream, &err), &err)) {
        assert(!*bitstream.image ||
               (uuid_from_text(bitstream.image, again) && strcmp(again, bitstream.image) == 0));
        assert(!*bitstream.attribute == !*bitstream.value && !strpbrk(bitstream.value, "|*"));
    }
}

const struct parser parsers[] = {
    {'d', read_diagnosis}, {'a', read_card_list}, {'n', read_nec_list},  {'j', read_script_json},
    {'s', read_settings},  {'m', read_matrix},    {'b', read_bitstream}, {},
};
