#include "import/yarn.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "import/import.h"

#include <inttypes.h>

#define MONITOR_PREFIX "yarn.resourcemanager.scheduler.monitor."
#define PREEMPTION_PREFIX "yarn.resourcemanager.monitor.capacity.preemption."
#define YARN_GRACE_MSEC 15000

static int convert_preemption(struct import *import)
{
    struct settings *settings = import->settings;

    if (!settings_flag(settings, settings_take(settings, MONITOR_PREFIX "enable"), false))
        return 0;

    const struct property *policies = settings_take(settings, MONITOR_PREFIX "policies");
    if (policies && !strstr(policies->value, "ProportionalCapacityPreemptionPolicy")) {
        settings_note(settings, policies, "no equivalent, so preemption stays off");
        return 0;
    }

    const struct property *observes = settings_take(settings, PREEMPTION_PREFIX "observe_only");
    if (settings_flag(settings, observes, false)) {
        settings_note(settings, observes, "preemption stays off; 'allot simulate' shows what it would do");
        return 0;
    }

    int64_t msec = YARN_GRACE_MSEC, most_msec = (int64_t)(DURATION_MAX_USEC / USEC_PER_MSEC);
    int r =
        settings_integer(settings, settings_take(settings, PREEMPTION_PREFIX "max_wait_before_kill"), &msec);
    if (r < 0)
        return r;

    msec = msec < 0 ? 0 : msec > most_msec ? most_msec : msec;
    int node = output_mapping(import->output, OUTPUT_ROOT, "preemption", OUTPUT_INLINE);
    if (msec % 1000 == 0)
        output_value(import->output, node, "grace", "%" PRId64 "s", msec / 1000);
    else
        output_value(import->output, node, "grace", "%" PRId64 "ms", msec);
    return 0;
}

static int convert_queues(struct import *import)
{
    /* Each queue's mapping is made first and given its children last, so that its settings stay by
     * its name. */
    YARN_QUEUES_FOREACH(queue, import)
        if (queue->parent) {
            queue->node = output_loose_mapping(import->output);
            import_write_capacity(import, queue->node, "capacity", &queue->capacity);
            import_write_capacity(import, queue->node, "maximum", &queue->maximum);
        }

    int r = import_limits(import);
    if (r < 0)
        return r;
    import_access(import);

    YARN_QUEUES_FOREACH(queue, import)
        if (queue->first_child) {
            int children = output_mapping(import->output, queue->node ?: OUTPUT_ROOT, "queues", OUTPUT_BLOCK);
            YARN_CHILDREN_FOREACH(child, queue)
                output_attach(import->output, children, last_part(child->path), child->node);
        }
    return import_mappings(import);
}

static int convert(struct import *import)
{
    int r = import_read_resources(import);
    if (r == 0)
        r = import_read_tree(import);
    if (r == 0)
        r = import_read_capacities(import);
    if (r == 0)
        r = import_validate_capacities(import);
    if (r < 0)
        return r;

    import_fit_capacities(import);
    import_write_resources(import);
    r = convert_preemption(import);
    if (r == 0 && import->root)
        r = convert_queues(import);
    if (r == 0)
        import_note_leftovers(import);
    return r;
}

int yarn_import(char *const *paths, size_t n_paths, struct buffer *config, struct buffer *notes,
                struct allot_error *err)
{
    __attribute__((cleanup(settings_done))) struct settings settings = {.notes = notes, .err = err};
    __attribute__((cleanup(output_done))) struct output output;
    __attribute__((cleanup(import_free_tree))) struct import import = {&settings, &output};
    int r = 0;

    output_init(&output);
    for (size_t i = 0; i < n_paths && r == 0; i++)
        r = settings_read_xml(&settings, paths[i]);
    if (r == 0)
        r = convert(&import);
    return r < 0 ? r : output_write(&output, config, err);
}
