/* Keeps the whole contract, except for the one rule that its `flaw` setting names. Each call is noted in the
 * file `journal` beside the config. */
#include <allot/plugin.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define STANDIN_MAJOR 120

static const struct allot_host *host;
static unsigned discoveries;
static bool is_allocated;

static bool has(const char *flaw)
{
    const char *const *setting = host->option(host, "flaw");

    return setting && strcmp(setting[0], flaw) == 0;
}

/* Every call has the flaws CALL-fails, CALL-hangs and CALL-crashes. */
static int enter(const char *call, const struct allot_grant *grant, struct allot_error *err)
{
    char text[4096];

    snprintf(text, sizeof text, "%s/journal", host->config_dir);
    FILE *journal = fopen(text, "ae");
    if (!journal)
        return -errno;
    fputs(call, journal);
    for (size_t i = 0; grant && i < grant->n_ids; i++)
        fprintf(journal, " %s", grant->ids[i]);
    fputc('\n', journal);
    fclose(journal);

    snprintf(text, sizeof text, "%s-hangs", call);
    while (has(text))
        pause();
    snprintf(text, sizeof text, "%s-crashes", call);
    if (has(text))
        raise(SIGKILL);
    snprintf(text, sizeof text, "%s-fails", call);
    return has(text) ? host->fail(err, EIO, "told to fail") : 0;
}

static int faulty_open(const struct allot_host *given, struct allot_registry *registry, void **ret_state,
                       struct allot_error *err)
{
    host = given;
    if (!has("no-resource"))
        registry->set_resource(registry, has("bad-resource") ? "two words"
                                         : has("memory")     ? "memory"
                                                             : "card");
    return enter("open", NULL, err);
}

static void add_card(struct allot_device_sink *sink, const char *id, uint32_t minor, bool is_last)
{
    const char *const *attribute = host->option(host, "attribute");
    struct allot_node node = {"/dev/card", 'c', STANDIN_MAJOR, minor};
    struct allot_node shared = {"/dev/control", 'c', STANDIN_MAJOR,
                                is_last && has("shares-own-node") ? 0 : 9};
    struct allot_attribute attributes[] = {{"slot", id}, {"model", "Card"}};

    if (is_last && attribute)
        attributes[1] = (struct allot_attribute){attribute[0], attribute[1]};
    if (is_last && has("huge-major"))
        node.major = 4096;
    if (is_last && has("not-a-node"))
        node = (struct allot_node){"/"};
    sink->add(sink, &(struct allot_device){
                        sizeof(struct allot_device), id, has("same-name") ? "card" : NULL, .nodes = &node,
                        .n_nodes = 1, .attributes = attributes, .n_attributes = 2,
                        .failure = is_last && has("failed") ? "overheated" : NULL, .shared_nodes = &shared,
                        .n_shared_nodes = 1, .processes = &(struct allot_process){(uint32_t)getpid()},
                        .n_processes = minor == 0 && has("in-use")});
}

static int faulty_discover(void *state, struct allot_device_sink *sink, struct allot_error *err)
{
    char last[32] = "c2";

    discoveries++;
    if (has("no-hardware"))
        return -ENODEV;
    if (has("counted-id") || has("pid-in-id"))
        snprintf(last, sizeof last, "c2-%u", has("counted-id") ? discoveries : (unsigned)getpid());
    add_card(sink, "c0", 0, false);
    add_card(sink, "c1", 1, false);
    add_card(sink, has("bad-id") ? "c 2" : has("same-id") ? "c1" : last, has("same-node") ? 1 : 2, true);
    return enter("discover", NULL, err);
}

static int faulty_choose(void *state, const struct allot_grant *candidates, size_t count, size_t *ret_indexes,
                         struct allot_error *err)
{
    for (size_t i = 0; i < count; i++)
        ret_indexes[i] = has("chooses-twice") ? 0 : has("chooses-unoffered") ? candidates->n_ids + i : i;
    return enter("choose", NULL, err);
}

static int faulty_allocated(void *state, const struct allot_grant *grant, struct allot_runtime_spec *spec,
                            struct allot_error *err)
{
    if (grant->n_ids == 0)
        return enter("idle", NULL, err);
    if (has("allocates-once") && is_allocated)
        return host->fail(err, EBUSY, "already allocated");

    const char *slot = grant->attribute(grant, 0, "slot");
    if (!slot)
        return host->fail(err, EINVAL, "the grant has no attributes");
    is_allocated = true;
    spec->set_env(spec, has("bad-variable") ? "A=B" : "SLOT",
                  has("needs-discovery") && discoveries == 0 ? "" : slot);
    return enter("allocated", grant, err);
}

static int faulty_released(void *state, const struct allot_grant *grant, struct allot_error *err)
{
    if (has("releases-once") && !is_allocated)
        return host->fail(err, EINVAL, "not allocated");
    is_allocated = false;
    return enter("released", grant, err);
}

static void faulty_close(void *state)
{
    enter("close", NULL, &(struct allot_error){""});
}

static int faulty_program(void *state, const struct allot_grant *card, const char *path,
                          struct allot_error *err)
{
    return enter("program", card, err);
}

const struct allot_plugin allot_plugin = {
    .abi = ALLOT_PLUGIN_ABI,
    .size = sizeof allot_plugin,
    .name = "faulty",
    .options = (const char *const[]){"flaw", "attribute", NULL},
    .open = faulty_open,
    .discover = faulty_discover,
    .allocated = faulty_allocated,
    .released = faulty_released,
    .choose = faulty_choose,
    .close = faulty_close,
    .flags = ALLOT_PLUGIN_DISCOVERS_APART,
    .bitstream_suffix = ".bit",
    .program = faulty_program,
};
