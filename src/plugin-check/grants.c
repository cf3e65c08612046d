#include "plugin-check/grants.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "plugins/reports.h"

#define DEVICES_TRIED 2
/* Far from any real job's, in case the plugin keeps files by it. */
#define JOB_ID 2000000000

struct trial {
    struct subject *subject;
    const struct machine *machine;
    struct buffer ids; /* strings: the devices that the job gets */
    json_t *spec;      /* what `allocated` gave, if it gave the same both times */
};

static json_t *request_for(const struct trial *trial, const char *method, const struct buffer *ids)
{
    json_t *request = reports_grant_request(method, trial->machine, ids);

    json_object_update_new(request, json_pack("{s:i, s:I, s:b}", "job", JOB_ID, "uid", (json_int_t)getuid(),
                                              "confined", trial->subject->plugin.setup.enforced));
    return request;
}

/* After a crash, as the daemon would. */
static bool ensure_process(struct subject *subject)
{
    return subject->worker ||
           (subject_open(subject) && (subject_has(subject, "apart") || subject_discover(subject)));
}

static bool call(const struct trial *trial, const char *method, const char *when, struct verdict *verdict)
{
    struct subject *subject = trial->subject;

    if (ensure_process(subject) && subject_call(subject, method, request_for(trial, method, &trial->ids)))
        return true;
    subject_blame(subject, verdict, when);
    return false;
}

/* Returns whether it made a choice. */
static bool try_choice(const struct trial *trial, const struct buffer *candidates, size_t count, bool spread,
                       struct verdict *verdict)
{
    struct subject *subject = trial->subject;
    auto_buffer struct buffer chosen = {0}, seen = {0};
    json_t *request = request_for(trial, "choose", candidates);

    json_object_update_new(request, json_pack("{s:I, s:b}", "count", (json_int_t)count, "spread", spread));
    if (!subject_call(subject, "choose", request)) {
        /* It may decline. The host's own complaint comes as a failure too. */
        if (!subject->reply || strstr(subject->problem, "was not offered"))
            subject_blame(subject, verdict, NULL);
        return false;
    }
    json_to_strings(json_object_get(subject->reply, "ids"), &chosen);
    STRINGS_FOREACH(id, &chosen) {
        if (strings_contain(&seen, id))
            verdict_object(verdict, "asked for %zu, it chose %s twice", count, id);
        strings_add(&seen, id);
    }
    return true;
}

static void check_choose(const struct trial *trial)
{
    struct verdict verdict = {"choose", "Fill ret_indexes with `count` different numbers below n_ids, or "
                                        "return -ENOTSUP to leave the choice to allot."};
    auto_buffer struct buffer candidates = {0};
    size_t n_asked = 0, n_chosen = 0;

    MACHINE_FOREACH_DEVICE(device, trial->machine)
        if (device_in_service(device))
            strings_add(&candidates, device->id);
    size_t n_candidates = strings_count(&candidates);
    if (!subject_has(trial->subject, "choose") || n_candidates < 2) {
        verdict_skip("choose", subject_has(trial->subject, "choose") ? "it needs two usable devices"
                                                                     : "the plugin has none");
        return;
    }

    if (!ensure_process(trial->subject))
        subject_blame(trial->subject, &verdict, NULL);
    for (size_t count = 1; count < n_candidates; count *= 2)
        for (int spread = 0; spread < 2 && verdict.n_problems == 0; spread++, n_asked++)
            n_chosen += try_choice(trial, &candidates, count, spread, &verdict);
    verdict_give(&verdict, "%zu valid choices, %zu declined", n_chosen, n_asked - n_chosen);
}

static void describe_spec(const json_t *spec, struct buffer *text)
{
    auto_buffer struct buffer settings = {0};
    size_t n_nodes = json_array_size(json_object_get(spec, "nodes"));

    json_to_strings(json_object_get(spec, "environment"), &settings);
    strings_join(&settings, " ", text);
    if (settings.size == 0)
        buffer_printf(text, "no variables");
    if (n_nodes > 0)
        buffer_printf(text, " and %zu extra node%s", n_nodes, n_nodes == 1 ? "" : "s");
}

static bool check_allocated(struct trial *trial)
{
    struct verdict verdict = {"allocated", "Succeed for usable devices, even if they are prepared already: "
                                           "after a crash, the call is repeated."};
    auto_buffer struct buffer text = {0};

    if (!subject_has(trial->subject, "allocated")) {
        verdict_skip("allocated", "the plugin has none");
        return true;
    }
    if (call(trial, "allocated", "the first time", &verdict)) {
        auto_json json_t *first = json_incref(trial->subject->reply);

        describe_spec(first, &text);
        if (call(trial, "allocated", "when repeated", &verdict) && json_equal(first, trial->subject->reply))
            trial->spec = take_pointer(&first);
    }
    return verdict_give(&verdict, "twice; it gives %s", buffer_text(&text));
}

static bool check_released(const struct trial *trial)
{
    struct verdict verdict = {"released", "Succeed when there is nothing left to undo. A failure drains the "
                                          "devices."};

    if (!subject_has(trial->subject, "released")) {
        verdict_skip("released", "the plugin has none");
        return true;
    }
    if (call(trial, "released", "the first time", &verdict))
        call(trial, "released", "when repeated", &verdict);
    return verdict_give(&verdict, "twice");
}

static void check_apart(const struct trial *trial)
{
    struct verdict verdict = {"apart", "Use grant->attribute in place of what discover stored, or drop "
                                       "ALLOT_PLUGIN_DISCOVERS_APART."};
    struct subject *subject = trial->subject;
    auto_buffer struct buffer before = {0}, now = {0};

    if (!subject_open(subject)) {
        subject_blame(subject, &verdict, "open");
    } else {
        if (call(trial, "allocated", "allocated, with no discover", &verdict) && trial->spec &&
            !json_equal(trial->spec, subject->reply)) {
            describe_spec(trial->spec, &before);
            describe_spec(subject->reply, &now);
            verdict_object(&verdict, "with no discover it gives %s; after one, %s", now.data, before.data);
        }
        call(trial, "released", "released, with no discover", &verdict);
    }
    verdict_give(&verdict, "the same in a process that never discovered");
}

static void pick_idle_devices(struct trial *trial)
{
    const char *vendor = NULL;

    MACHINE_FOREACH_DEVICE(device, trial->machine) {
        const char *its_vendor = device_attribute(device, "vendor") ?: "";

        if (device_in_service(device) && device->processes.size == 0 &&
            strings_count(&trial->ids) < DEVICES_TRIED && strcmp(vendor ?: its_vendor, its_vendor) == 0) {
            strings_add(&trial->ids, device->id);
            vendor = its_vendor;
        }
    }
}

static void announce(const struct trial *trial)
{
    auto_buffer struct buffer text = {0};
    bool allocates = subject_has(trial->subject, "allocated"),
         releases = subject_has(trial->subject, "released");

    buffer_printf(&text, "calling %s%s%s for real, as job %d, on ", allocates ? "allocated" : "",
                  allocates && releases ? " and " : "", releases ? "released" : "", JOB_ID);
    strings_join(&trial->ids, " and ", &text);
    verdict_note(text.data);
}

static void skip_holding(const char *reason)
{
    verdict_skip("allocated", reason);
    verdict_skip("released", reason);
    verdict_skip("apart", reason);
}

void skip_grants(const char *reason)
{
    verdict_skip("choose", reason);
    skip_holding(reason);
}

void check_grants(struct subject *subject, const struct machine *machine)
{
    struct trial trial = {subject, machine};

    check_choose(&trial);
    pick_idle_devices(&trial);
    if (!subject_has(subject, "allocated") && !subject_has(subject, "released")) {
        skip_holding("the plugin has neither call");
    } else if (trial.ids.size == 0) {
        skip_holding("no device is usable and idle");
    } else {
        announce(&trial);
        /* Even a failed preparation is undone. */
        bool allocates = check_allocated(&trial), releases = check_released(&trial);
        if (subject_has(subject, "apart") && allocates && releases)
            check_apart(&trial);
        else
            verdict_skip("apart",
                         allocates && releases ? "it does not discover apart" : "those must hold first");
    }
    buffer_clear(&trial.ids);
    json_decref(trial.spec);
}
