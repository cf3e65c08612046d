/* allot simulate: tries a config on past jobs. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/places.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/simulate_report.h"
#include "simulate/history.h"
#include "simulate/size.h"
#include "simulate/trace.h"

enum {
    FLAG_HISTORY = 256,
    FLAG_JSON
};

struct settings {
    const char *config_path;
    const char *trace_path; /* NULL: the daemon's history */
    struct amounts sizes;
    bool as_json;
};

static int read_settings(struct cli *cli, struct settings *settings)
{
    static const struct option flags[] = {
        {"config", required_argument, NULL, 'c'},
        {"resources", required_argument, NULL, 'r'},
        {"history", no_argument, NULL, FLAG_HISTORY},
        {"json", no_argument, NULL, FLAG_JSON},
        {0},
    };
    bool from_history = false;

    for (int flag; (flag = cli_next_flag(cli, ":c:r:", flags)) != -1;) {
        if (flag == 'r' && amounts_parse(&settings->sizes, optarg, &cli->err) < 0)
            return error_wrap(&cli->err, EINVAL, "--resources");
        if (flag == 'c')
            settings->config_path = optarg;
        from_history |= flag == FLAG_HISTORY;
        settings->as_json |= flag == FLAG_JSON;
    }
    if (!settings->config_path)
        return error_say(&cli->err, EINVAL, "simulate needs --config FILE; see 'allot simulate --help'");
    settings->trace_path = from_history ? NULL : cli->argv[optind];
    return cli_expect_arguments(cli, !from_history, !from_history, "a trace or --history");
}

static int read_history(struct cli *cli, struct workload *workload)
{
    uint64_t after = 0;
    int r;

    do {
        auto_json json_t *page = NULL;

        r = cli_call(cli, "ListJobs", json_pack("{s:b, s:I}", "all", true, "after", (json_int_t)after),
                     &page);
        if (r == 0)
            r = history_add_jobs(workload, json_object_get(page, "jobs"), date_usec(), &cli->err);
        after = json_number_at(page, "next");
    } while (r == 0 && after);
    return r;
}

/* A trace with -r is taken to describe some other machine, which this one's CPUs and memory say
 * nothing of. */
static int complete_size(struct cli *cli, const struct settings *settings, struct workload *workload)
{
    const char *unknown = size_find_unknown(workload, 0);

    if (unknown && (!settings->trace_path || settings->sizes.count == 0)) {
        auto_json json_t *reply = NULL;
        int r = cli_call(cli, "GetMachine", json_object(), &reply);
        if (r < 0)
            return error_wrap(&cli->err, r, "give the machine's size, as in -r %s=8, or start the daemon",
                              unknown);
        size_from_daemon(workload, json_object_get(reply, "resources"));
    }
    if ((unknown = size_find_unknown(workload, MEMORY_INDEX + 1)))
        return error_say(&cli->err, EINVAL, "jobs ask for %s; say how much there is, as in -r %s=8", unknown,
                         unknown);
    return 0;
}

/* A misspelt resource would silently guarantee nothing. Devices that no job wants need not be
 * sized, though. */
static int check_config(const struct workload *workload, struct allot_error *err)
{
    auto_buffer struct buffer known = {0};

    strings_add(&known, RESOURCE_GPU);
    strings_add(&known, "fpga");
    for (size_t i = 0; i < workload->machine.n_resources; i++)
        strings_add(&known, workload->machine.resources[i].name);
    STRINGS_FOREACH(note, &workload->config->notes)
        log_line("%s", note);
    return config_check_resources(workload->config, &known, err);
}

static int simulate_config(struct cli *cli, const struct settings *settings, const struct config *config)
{
    auto_workload struct workload workload;
    auto_outcome struct outcome outcome = {0};

    workload_init(&workload, config);
    /* Only the history has jobs that take a part of a GPU. */
    workload.machine.shares_gpus = !settings->trace_path;
    size_from_flags(&workload, &settings->sizes);
    int r = size_from_config(&workload, &cli->err);
    if (r == 0)
        r = settings->trace_path ? trace_read(&workload, settings->trace_path, &cli->err)
                                 : read_history(cli, &workload);
    if (r == 0 && workload.n_arrivals == 0)
        r = error_say(&cli->err, EINVAL, "%s has no job that ran",
                      settings->trace_path ?: "the daemon's history");
    if (r == 0)
        r = complete_size(cli, settings, &workload);
    if (r == 0)
        r = check_config(&workload, &cli->err);
    if (r < 0)
        return r;

    outcome_simulate(&outcome, &workload);
    (settings->as_json ? report_print_json : report_print_table)(&workload, &outcome);
    return 0;
}

static int simulate(struct cli *cli)
{
    __attribute__((cleanup(config_done))) struct config config = {0};
    struct settings settings = {0};
    char plugin_directory[PATH_MAX];

    int r = read_settings(cli, &settings);
    if (r == 0)
        r = installed_path(PLUGIN_DIRECTORY, plugin_directory, &cli->err);
    if (r == 0)
        r = config_load(&config, settings.config_path, plugin_directory, &cli->err);
    return r < 0 ? r : simulate_config(cli, &settings, &config);
}

const struct command command_simulate = {
    "simulate",
    simulate,
    "Try a config on past jobs, and report each queue's waits and use",
    "Usage: allot simulate --config FILE [OPTIONS] TRACE.csv\n"
    "       allot simulate --config FILE [OPTIONS] --history\n\n"
    "  -c, --config FILE      The config to try\n"
    "  -r, --resources LIST   The machine's size: gpu=64,memory=2Ti (else the config's, else the daemon's)\n"
    "      --history          Replay the jobs that this machine has run\n"
    "      --json             An object, for programs\n\n"
    "A trace has a row for each job, up to 2,000,000 jobs and 256 MiB, under headings such as:\n\n"
    "  submitted,duration,gpus,queue,user,time_limit,priority\n"
    "  2024-03-01 14:30:00,2h,4,vision,alice,3h,0\n",
};
