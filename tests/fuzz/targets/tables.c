/* Files with a row for each job. */
#include "cli/lines.h"
#include "configs.h"
#include "fuzz.h"
#include "simulate/size.h"
#include "simulate/trace.h"

static void start_workload(struct workload *workload)
{
    static const char text[] = "queues: {vision: {capacity: 50%}, default: {capacity: 50%}}";
    static struct config config;
    struct allot_error err;

    if (!config.path) {
        int r = config_from_text(&config, text, strlen(text), &err);
        assert(r == 0);
    }
    workload_init(workload, &config);
    size_from_flags(workload, &(struct amounts){{{RESOURCE_GPU, 8}, {"licence", 2}}, 2});
}

static void read_trace(const char *text, size_t size)
{
    auto_free char *path = scratch_file("trace.csv", text, size);
    auto_workload struct workload workload;
    struct allot_error err;

    start_workload(&workload);
    if (!succeeds(trace_read(&workload, path, &err), &err))
        return;
    VECTOR_FOREACH(const struct arrival, arrival, &workload.arrivals) {
        assert(arrival->submitted_usec <= INT64_MAX && arrival->duration_usec <= INT64_MAX);
        assert(abs(arrival->priority) <= PRIORITY_MAX);
        VECTOR_FOREACH(const struct demand, demand, &arrival->request.demands)
            assert(demand->resource < workload.machine.n_resources && demand->amount <= AMOUNT_MAX);
    }
}

static void read_lines(const char *text, size_t size)
{
    auto_free char *path = scratch_file("lines.txt", text, size);
    auto_buffer struct buffer lines = {};
    struct allot_error err;

    if (!succeeds(lines_read(path, &lines, &err), &err))
        return;
    assert(lines.size > 0);
    STRINGS_FOREACH(line, &lines)
        assert(*line && !strpbrk(line, "\r\n") && strstr(text, line));
}

const struct parser parsers[] = {{'t', read_trace}, {'e', read_lines}, {}};
