/* Cards under the Intel FPGA SDK for OpenCL or oneAPI. They come from the config, from the admin's script or
 * from `aocl diagnose`, whichever is set first. A card's id is its alias. */
#include "aocl/nodes.h"
#include "aocl/survey.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "common/vfio.h"

struct aocl {
    struct fpga_driver driver;
    const char *model;
    char *script;
    struct buffer listed;         /* of struct card */
    struct buffer allowed_minors; /* of uint32_t; empty allows all */
    struct survey survey;
    struct buffer held; /* strings: aliases */
};

static void aocl_close(void *state)
{
    struct aocl *aocl = state;

    fpga_driver_done(&aocl->driver);
    free(aocl->script);
    buffer_clear(&aocl->listed);
    buffer_clear(&aocl->allowed_minors);
    survey_done(&aocl->survey);
    buffer_clear(&aocl->held);
    free(aocl);
}

typedef int list_parser(const char *text, struct buffer *items, struct allot_error *err);

static int read_list(const struct allot_host *host, const char *name, list_parser *parse,
                     struct buffer *items, struct allot_error *err)
{
    const char *const *values = host->option(host, name);
    struct allot_error problem;

    for (size_t i = 0; values && values[i]; i++)
        if (parse(values[i], items, &problem) < 0)
            return host->reject_option(host, name, err, "%s: %s", name, problem.message);
    return values && items->size == 0 ? host->reject_option(host, name, err, "%s is empty", name) : 0;
}

static int read_settings(struct aocl *aocl, const struct allot_host *host, struct allot_error *err)
{
    const char *const *minors = host->option(host, "allowed-minors");
    bool allows_all = minors && minors[0] && !minors[1] && strcasecmp(minors[0], "auto") == 0;

    int r = read_list(host, "cards", cards_parse, &aocl->listed, err);
    if (r == 0 && !allows_all)
        r = read_list(host, "allowed-minors", minors_parse, &aocl->allowed_minors, err);
    if (r == 0)
        r = setting_path(host, "discovery-script", NULL, &aocl->script, err);
    return r < 0 ? r : setting_text(host, "model", NULL, &aocl->model, err);
}

static char *default_tool(void)
{
    static const char *const variables[] = {"ALTERAOCLSDKROOT", "INTELFPGAOCLSDKROOT"};

    for (size_t i = 0; i < ELEMENTS(variables); i++) {
        const char *sdk = getenv(variables[i]);
        auto_free char *tool = sdk && *sdk ? must_format("%s/bin/aocl", sdk) : NULL;

        if (tool && access(tool, X_OK) == 0)
            return take_pointer(&tool);
    }
    return must(strdup("aocl"));
}

static int aocl_open(const struct allot_host *host, struct allot_registry *registry, void **ret_state,
                     struct allot_error *err)
{
    struct aocl *aocl = must_calloc(1, sizeof *aocl);
    int r = fpga_driver_init(&aocl->driver, host, registry, nodes_list_majors, err);
    if (r == 0)
        r = read_settings(aocl, host, err);
    if (r < 0) {
        aocl_close(aocl);
        return r;
    }

    if (!aocl->driver.tool)
        aocl->driver.tool = default_tool();
    VECTOR_FOREACH(const struct card, card, &aocl->listed)
        registry->guard(registry, 'c', card->major, card->minor, card->minor);
    *ret_state = aocl;
    return 0;
}

static bool is_allowed(const struct aocl *aocl, const struct card *card)
{
    VECTOR_FOREACH(const uint32_t, minor, &aocl->allowed_minors)
        if (card->major > 0 && *minor == card->minor)
            return true;
    return aocl->allowed_minors.size == 0;
}

static void report_card(const struct aocl *aocl, const struct card *card, struct allot_device_sink *sink)
{
    const struct roots *roots = &aocl->driver.roots;
    auto_report struct report report = {.device.id = card->alias};
    auto_free char *function = nodes_find_function(roots, card);

    if (card->fault[0])
        report_fault(&report, "%s", card->fault);
    if (card->major > 0) {
        auto_free char *path = nodes_find_path(roots, card);

        report_node(&report, (struct allot_node){path, 'c', card->major, card->minor});
    }
    if (function)
        report_vfio_nodes(&report, roots, function);

    report.device.sysfs_path = function;
    report_attribute(&report, "vendor", "intel");
    report_attribute(&report, "model", "%s", aocl->model ?: card->model);
    report_attribute(&report, "pci", "%s", function ? basename(function) : card->address);
    report_send(&report, sink);
}

static int run_script(const struct aocl *aocl, struct buffer *cards, struct allot_error *err)
{
    const struct allot_host *host = aocl->driver.host;
    const char *output;

    int r = host->run(host, (const char *[]){aocl->script, NULL}, NULL, &output, err);
    if (r < 0)
        return r;
    r = cards_parse(output, cards, err);
    return r < 0 ? error_wrap(err, r, "the output of %s", aocl->script) : 0;
}

static int aocl_discover(void *state, struct allot_device_sink *sink, struct allot_error *err)
{
    struct aocl *aocl = state;
    auto_buffer struct buffer cards = {0};
    int r = 0;

    fpga_driver_guard(&aocl->driver, sink->registry);
    if (aocl->listed.size)
        buffer_append(&cards, aocl->listed.data, aocl->listed.size);
    else if (aocl->script)
        r = run_script(aocl, &cards, err);
    else
        r = survey_check(&aocl->survey, &aocl->driver, aocl->held.size > 0, &cards, err);
    if (r < 0)
        return r;

    VECTOR_FOREACH(const struct card, card, &cards)
        if (is_allowed(aocl, card))
            report_card(aocl, card, sink);
    return 0;
}

/* This plugin does not discover apart, on purpose: calls are made one at a time, so no job starts while
 * `aocl diagnose` has its card open, and none is begun while a job holds one. */
static int aocl_allocated(void *state, const struct allot_grant *grant, struct allot_runtime_spec *spec,
                          struct allot_error *err)
{
    struct aocl *aocl = state;

    for (size_t i = 0; i < grant->n_ids; i++)
        if (!strings_contain(&aocl->held, grant->ids[i]))
            strings_add(&aocl->held, grant->ids[i]);
    return fpga_tell_addresses(state, grant, spec, err);
}

static int aocl_released(void *state, const struct allot_grant *grant, struct allot_error *err)
{
    struct aocl *aocl = state;

    for (size_t i = 0; i < grant->n_ids; i++)
        strings_remove(&aocl->held, grant->ids[i]);
    return 0;
}

static int aocl_program(void *state, const struct allot_grant *card, const char *path,
                        struct allot_error *err)
{
    const struct fpga_driver *driver = &((const struct aocl *)state)->driver;
    const char *argv[] = {driver->tool, "program", card->ids[0], path, NULL};
    int lock_fd = survey_hold_off();
    int r = driver->host->run(driver->host, argv, NULL, NULL, err);

    close_fd(&lock_fd);
    return r;
}

const struct allot_plugin allot_plugin = {
    .abi = ALLOT_PLUGIN_ABI,
    .size = sizeof(struct allot_plugin),
    .name = "aocl",
    .options = (const char *const[]){"tool", "cards", "discovery-script", "allowed-minors", "model",
                                     ROOT_SETTINGS, NULL},
    .open = aocl_open,
    .discover = aocl_discover,
    .allocated = aocl_allocated,
    .released = aocl_released,
    .close = aocl_close,
    .flags = ALLOT_PLUGIN_ALLOCATES_ALL,
    .bitstream_suffix = ".aocx",
    .program = aocl_program,
};
