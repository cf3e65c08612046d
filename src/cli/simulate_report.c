#include "cli/simulate_report.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/table.h"

#include <inttypes.h>

#define NEVER_STARTED_REASON "still waiting when every other job had ended"

static bool is_counted(const struct workload *workload, size_t resource)
{
    return workload->size_sources[resource] && workload->is_wanted[resource];
}

/* The one that the table has room for: the busiest kind of device, or else vcores. */
static size_t main_resource(const struct workload *workload, const struct outcome *outcome)
{
    size_t best = VCORES_INDEX;
    double best_share = -1;

    for (size_t i = MEMORY_INDEX + 1; i < workload->machine.n_resources; i++) {
        double share = outcome_share(outcome, outcome->tallies, &workload->machine, i);

        if (workload->is_wanted[i] && share > best_share) {
            best = i;
            best_share = share;
        }
    }
    return best;
}

static struct short_text format_wait(uint64_t usec)
{
    return usec ? format_duration(usec) : (struct short_text){"0"};
}

static void add_row(struct table *table, const struct workload *workload, const struct outcome *outcome,
                    const struct tally *tally)
{
    const uint64_t waits[] = {tally->waits.mean_usec, tally->waits.median_usec, tally->waits.p95_usec,
                              tally->waits.max_usec};
    size_t resource = main_resource(workload, outcome);

    table_add(table, "%s", tally->queue->parent ? queue_spec_label(tally->queue) : "(total)");
    table_add(table, "%" PRIu64, tally->n_jobs);
    table_add(table, "%" PRIu64, tally->n_refused);
    for (size_t i = 0; i < ELEMENTS(waits); i++)
        table_add(table, "%s", tally->waited_usec.size ? format_wait(waits[i]).text : "-");
    table_add(table, "%.1f", tally->used_hours[resource]);
    table_add(table, "%.1f%%", 100 * outcome_share(outcome, tally, &workload->machine, resource));
    table_add(table, "%" PRIu64, tally->n_preemptions);
    table_add(table, "%.1f", tally->lost_hours[resource]);
}

static void print_line(const char *label, const struct buffer *text)
{
    auto_buffer struct buffer printable = {0};

    text_append_printable(&printable, buffer_text(text));
    if (text->size > 0)
        printf("%s: %s\n", label, printable.data);
}

static void print_machine(const struct workload *workload)
{
    auto_buffer struct buffer sized = {0}, unsized = {0};

    for (size_t i = 0; i < workload->machine.n_resources; i++) {
        const struct resource *resource = &workload->machine.resources[i];

        if (is_counted(workload, i))
            buffer_printf(&sized, "%s%s=%s (from %s)", sized.size ? ", " : "", resource->name,
                          format_amount(resource->name, resource->total / resource->unit).text,
                          workload->size_sources[i]);
        else if (workload->is_wanted[i])
            buffer_printf(&unsized, "%s%s", unsized.size ? ", " : "", resource->name);
    }
    print_line("Machine", &sized);
    print_line("Unlimited, since -r gives no size", &unsized);
}

static void print_input_notes(const struct workload *workload)
{
    auto_buffer struct buffer columns = {0}, queues = {0};

    strings_join(&workload->ignored_columns, ", ", &columns);
    print_line("Ignored columns", &columns);
    if (workload->n_skipped > 0)
        printf("Left out, having never run: %zu\n", workload->n_skipped);
    if (workload->n_diverted > 0) {
        buffer_printf(&queues, "%zu (such as ", workload->n_diverted);
        strings_join(&workload->missing_queues, ", ", &queues);
        buffer_printf(&queues, ")");
    }
    print_line("Taken as naming no queue, since the config lacks theirs", &queues);
}

static void print_mishaps(const struct tally *tally)
{
    auto_buffer struct buffer text = {0};

    if (tally->n_refused > 0)
        buffer_printf(&text, "%" PRIu64 " refused (first: %s)", tally->n_refused, tally->first_refusal);
    if (tally->n_never_started > 0)
        buffer_printf(&text, "%s%" PRIu64 " never started (" NEVER_STARTED_REASON ")", text.size ? "; " : "",
                      tally->n_never_started);
    if (tally->n_timed_out > 0)
        buffer_printf(&text, "%s%" PRIu64 " cut short by a time limit", text.size ? "; " : "",
                      tally->n_timed_out);
    print_line(tally->queue->parent ? queue_spec_label(tally->queue) : "In all", &text);
}

void report_print_table(const struct workload *workload, const struct outcome *outcome)
{
    print_machine(workload);
    print_input_notes(workload);
    printf("Simulated %s. USED and LOST are %s-hours.\n\n", format_duration(outcome->span_usec).text,
           workload->machine.resources[main_resource(workload, outcome)].name);

    struct table table =
        table_new((const char *[]){"QUEUE", ">JOBS", ">REFUSED", ">MEAN WAIT", ">MEDIAN", ">P95", ">MAX",
                                   ">USED", ">SHARE", ">PREEMPTED", ">LOST", NULL});
    for (size_t i = 1; i <= outcome->n_tallies; i++)
        add_row(&table, workload, outcome, &outcome->tallies[i % outcome->n_tallies]);
    table_print(&table);

    const struct tally *total = outcome->tallies;
    if (total->n_refused + total->n_never_started + total->n_timed_out > 0)
        putchar('\n');
    for (size_t i = 1; i < outcome->n_tallies; i++)
        if (!outcome->tallies[i].queue->has_children)
            print_mishaps(&outcome->tallies[i]);
    print_mishaps(total);
}

static json_t *json_seconds(uint64_t usec)
{
    return json_real((double)usec / USEC_PER_SEC);
}

static json_t *view_waits(const struct tally *tally)
{
    const struct waits *waits = &tally->waits;

    if (tally->waited_usec.size == 0)
        return json_null();
    return json_pack("{s:o, s:o, s:o, s:o}", "mean", json_seconds(waits->mean_usec), "median",
                     json_seconds(waits->median_usec), "p95", json_seconds(waits->p95_usec), "max",
                     json_seconds(waits->max_usec));
}

static json_t *view_tally(const struct workload *workload, const struct outcome *outcome,
                          const struct tally *tally)
{
    const char *reason = tally->first_refusal ?: tally->n_never_started ? NEVER_STARTED_REASON : NULL;
    json_t *use = json_object();

    for (size_t i = 0; i < workload->machine.n_resources; i++)
        if (is_counted(workload, i))
            json_object_set_new(use, workload->machine.resources[i].name,
                                json_pack("{s:f, s:f, s:f}", "hours", tally->used_hours[i], "share",
                                          outcome_share(outcome, tally, &workload->machine, i), "lost_hours",
                                          tally->lost_hours[i]));
    return json_pack("{s:o, s:I, s:I, s:I, s:o?, s:I, s:I, s:o, s:o}", "path", json_bytes(tally->queue->path),
                     "jobs", (json_int_t)tally->n_jobs, "refused", (json_int_t)tally->n_refused,
                     "never_started", (json_int_t)tally->n_never_started, "first_reason", json_bytes(reason),
                     "timed_out", (json_int_t)tally->n_timed_out, "preemptions",
                     (json_int_t)tally->n_preemptions, "wait_seconds", view_waits(tally), "use", use);
}

void report_print_json(const struct workload *workload, const struct outcome *outcome)
{
    json_t *machine = json_object(), *queues = json_array();

    for (size_t i = 0; i < workload->machine.n_resources; i++) {
        const struct resource *resource = &workload->machine.resources[i];

        if (is_counted(workload, i))
            json_object_set_new(machine, resource->name,
                                json_pack("{s:I, s:s}", "total",
                                          (json_int_t)(resource->total / resource->unit), "source",
                                          workload->size_sources[i]));
        else if (workload->is_wanted[i])
            json_object_set_new(machine, resource->name, json_null());
    }
    for (size_t i = 1; i < outcome->n_tallies; i++)
        json_array_append_new(queues, view_tally(workload, outcome, &outcome->tallies[i]));

    auto_json json_t *report = must(json_pack(
        "{s:o, s:o, s:I, s:I, s:o, s:o, s:o, s:o}", "machine", machine, "span_seconds",
        json_seconds(outcome->span_usec), "skipped", (json_int_t)workload->n_skipped, "diverted",
        (json_int_t)workload->n_diverted, "missing_queues", json_from_strings(&workload->missing_queues),
        "ignored_columns", json_from_strings(&workload->ignored_columns), "total",
        view_tally(workload, outcome, outcome->tallies), "queues", queues));
    print_json(report, false);
}
