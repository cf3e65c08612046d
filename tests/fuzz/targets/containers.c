/* Vendors' CDI specs, and what the kubelet and its admin give the device plugin. */
#include "fuzz.h"
#include "grpc_peer.h"
#include "names.h"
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

static void read_resource_names(const char *text, size_t size)
{
    auto_buffer struct buffer assignments = {};
    struct node node = {};
    struct allot_error err;

    split_lines(text, &assignments);
    STRINGS_FOREACH(assignment, &assignments)
        succeeds(names_assign(&node, assignment, &err), &err);
    PAIRS_FOREACH(resource, name, &node.names)
        assert(strchr(name, '/') && strchr(name, '/') == strrchr(name, '/'));
    buffer_clear(&node.names);
}

const struct parser parsers[] = {
    {'c', read_cdi_spec}, {'g', read_grpc_requests}, {'r', read_grpc_reply}, {'n', read_resource_names}, {},
};
