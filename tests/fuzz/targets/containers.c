/* What container engines and their vendors' tools give us. */
#include "fuzz.h"
#include "plugin-host/cdi.h"

static void read_cdi_spec(const char *text, size_t size)
{
    auto_json json_t *cache = json_object();

    if (!getenv("ALLOT_CDI_PATH") || strcmp(getenv("ALLOT_CDI_PATH"), scratch_folder()) != 0)
        setenv("ALLOT_CDI_PATH", scratch_folder(), true);
    free(scratch_file("vendor.yaml", text, size));

    auto_json json_t *edits = cdi_find_edits(cache, "a/b=0");
    auto_json json_t *remembered = cdi_find_edits(cache, "a/b=0");
    assert(!edits || (json_is_array(edits) && json_equal(edits, remembered)));
}

const struct parser parsers[] = {{'c', read_cdi_spec}, {}};
