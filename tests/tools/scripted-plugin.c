/*
 * A plugin that does as it is told. Each call is noted in DIRECTORY/journal, and then follows the lines of
 * DIRECTORY/CALL, which a test may replace at any time:
 *
 *   any call    await PATH | pause MSEC | fail WORD | crash
 *   open        resource NAME | guard MAJOR
 *   discover    device ID [NODE] | failed ID [NODE]
 *   allocated   env NAME [VALUE] | node PATH       (the call for jobs with no device reads "idle")
 *   container   the same | mount PATH PATH | volume NAME PATH | runtime NAME | cdi NAME | warn WORD
 *   choose      pick INDEX
 */
#include <allot/plugin.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef CLAIMED_ABI
#define CLAIMED_ABI ALLOT_PLUGIN_ABI
#endif

#define AWAIT_PAUSE_USEC 2000

struct call {
    const struct allot_host *host;
    const char *name;
    struct allot_error *err;
    const struct allot_grant *grant;
    struct allot_registry *registry;
    struct allot_device_sink *sink;
    struct allot_runtime_spec *spec;
    struct allot_container_spec *container;
    size_t *picks;
    size_t picks_left;
};

static FILE *open_file(const struct call *call, const char *name, const char *mode)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s", call->host->option(call->host, "directory")[0], name);
    return fopen(path, mode);
}

static void note_in_journal(const struct call *call)
{
    FILE *journal = open_file(call, "journal", "ae");
    if (!journal)
        abort();

    fputs(call->name, journal);
    if (call->grant)
        fprintf(journal, " %" PRIu64, call->grant->job_id);
    for (size_t i = 0; call->grant && i < call->grant->n_ids; i++)
        fprintf(journal, " %s", call->grant->ids[i]);
    fputc('\n', journal);
    fclose(journal);
}

static int obey(struct call *call, const char *verb, const char *first, const char *second)
{
    uint32_t number = (uint32_t)strtoul(first, NULL, 10);

    if (strcmp(verb, "await") == 0) {
        while (access(first, F_OK) < 0)
            usleep(AWAIT_PAUSE_USEC);
    } else if (strcmp(verb, "pause") == 0) {
        usleep(number * 1000);
    } else if (strcmp(verb, "crash") == 0) {
        raise(SIGKILL);
    } else if (strcmp(verb, "resource") == 0 && call->registry) {
        call->registry->set_resource(call->registry, first);
    } else if (strcmp(verb, "guard") == 0 && call->registry) {
        call->registry->guard(call->registry, 'c', number, 0, UINT32_MAX);
    } else if ((strcmp(verb, "device") == 0 || strcmp(verb, "failed") == 0) && call->sink) {
        call->sink->add(
            call->sink,
            &(struct allot_device){sizeof(struct allot_device), first, .nodes = &(struct allot_node){second},
                                   .n_nodes = !!second,
                                   .failure = strcmp(verb, "failed") == 0 ? "it was told to fail" : NULL});
    } else if (strcmp(verb, "env") == 0 && call->spec) {
        call->spec->set_env(call->spec, first, second);
    } else if (strcmp(verb, "node") == 0 && call->spec) {
        call->spec->add_node(call->spec, &(struct allot_node){first});
    } else if (strcmp(verb, "mount") == 0 && call->container) {
        call->container->add_mount(call->container, first, second, 0);
    } else if (strcmp(verb, "volume") == 0 && call->container) {
        call->container->add_volume(call->container, first, "local", second, 1);
    } else if (strcmp(verb, "runtime") == 0 && call->container) {
        call->container->set_runtime(call->container, first);
    } else if (strcmp(verb, "cdi") == 0 && call->container) {
        call->container->add_cdi_device(call->container, first);
    } else if (strcmp(verb, "warn") == 0 && call->container) {
        call->container->warn(call->container, first);
    } else if (strcmp(verb, "pick") == 0 && call->picks_left > 0) {
        call->picks[--call->picks_left] = number;
    } else {
        return call->host->fail(call->err, EIO, "%s", first);
    }
    return 0;
}

static int follow_script(struct call call)
{
    /* Opened first, so that a test which has seen the call in the journal can safely change the script. */
    FILE *script = open_file(&call, call.name, "re");
    char line[PATH_MAX];
    int r = 0;

    note_in_journal(&call);
    while (r == 0 && script && fgets(line, sizeof line, script)) {
        char *rest = line;
        const char *verb = strsep(&rest, " \n"), *first = strsep(&rest, " \n"), *second = strsep(&rest, "\n");

        r = obey(&call, verb, first ?: "", second && *second ? second : NULL);
    }
    if (script)
        fclose(script);
    return r == 0 && call.picks_left > 0 ? -ENOTSUP : r;
}

static int scripted_open(const struct allot_host *host, struct allot_registry *registry, void **ret_state,
                         struct allot_error *err)
{
    *ret_state = (void *)host;
    return follow_script((struct call){host, "open", err, .registry = registry});
}

static int scripted_discover(void *host, struct allot_device_sink *sink, struct allot_error *err)
{
    return follow_script((struct call){host, "discover", err, .sink = sink});
}

static int scripted_allocated(void *host, const struct allot_grant *grant, struct allot_runtime_spec *spec,
                              struct allot_error *err)
{
    return follow_script((struct call){host, grant->job_id ? "allocated" : "idle", err, grant, .spec = spec});
}

static int scripted_released(void *host, const struct allot_grant *grant, struct allot_error *err)
{
    return follow_script((struct call){host, "released", err, grant});
}

static int scripted_choose(void *host, const struct allot_grant *candidates, size_t count,
                           size_t *ret_indexes, struct allot_error *err)
{
    return follow_script(
        (struct call){host, "choose", err, candidates, .picks = ret_indexes, .picks_left = count});
}

static int scripted_describe_container(void *host, const struct allot_grant *grant,
                                       struct allot_container_spec *spec, struct allot_error *err)
{
    return follow_script(
        (struct call){host, "container", err, grant, .spec = spec->runtime, .container = spec});
}

const struct allot_plugin allot_plugin = {
    .abi = CLAIMED_ABI,
    .size = sizeof allot_plugin,
    .name = "scripted",
    .options = (const char *const[]){"directory", NULL},
    .open = scripted_open,
    .discover = scripted_discover,
    .allocated = scripted_allocated,
    .released = scripted_released,
    .choose = scripted_choose,
    .describe_container = scripted_describe_container,
};
