#include "cli/request.h"
#include "fuzz.h"
#include "internals.h"
#include "model/job.h"

#include "cli/cancel.c" // NOLINT(bugprone-suspicious-include): to read its arguments and cancel nothing
#define read_flags read_report_flags
#include "cli/report.c" // NOLINT(bugprone-suspicious-include): likewise
#undef read_flags
#define read_flags read_fence_flags
#include "cli/fence.c" // NOLINT(bugprone-suspicious-include): likewise
#undef read_flags

/* The linker sends calls of cli_call here, so no daemon is asked or started. */
typeof(cli_call) __wrap_cli_call; // NOLINT(misc-use-internal-linkage)

int __wrap_cli_call(struct cli *cli, const char *method, json_t *parameters, json_t **ret_reply)
{
    json_decref(parameters);
    return error_say(&cli->err, ECONNREFUSED, "there is no daemon");
}

int cli_find_user(struct cli *cli, const char *name, uint64_t *ret_uid)
{
    return error_say(&cli->err, ENOENT, "there is no user '%s'", name);
}

void read_cancel_range(const char *text, size_t size)
{
    struct id_range range = {.is_named = true};
    struct cli cli = {};

    if (succeeds(read_range(&cli, text, &range), &cli.err))
        assert(range.first == strtoull(text, nullptr, 10) && range.first <= range.last &&
               range.last <= INT64_MAX && (!range.is_named || range.first == range.last));
}

static int read_hold(struct cli *cli)
{
    auto_request_flags struct request_flags flags = {};
    int r = request_flags_read(cli, REQUEST_HOLD, &flags);

    assert(abs(flags.request.priority) <= PRIORITY_MAX);
    assert(r < 0 || strcmp(cli->argv[1], "--after") != 0 || flags.request.after[0] > 0);
    return r;
}

static int read_cancel(struct cli *cli)
{
    __attribute__((cleanup(cancelling_done))) struct cancelling cancelling = {};
    int r = read_flags(cli, &cancelling);

    /* No value widens it to everyone's jobs. */
    assert(r < 0 || json_object_get(cancelling.filter, "uid"));
    return r;
}

static int read_report(struct cli *cli)
{
    auto_json json_t *parameters = json_object();

    return read_report_flags(cli, &(struct layout){}, parameters);
}

static int read_fence(struct cli *cli)
{
    auto_json json_t *changes = json_object();

    return read_exemptions(cli, cli->argv[2], changes);
}

/* The text is the value of each flag in turn. */
void read_flag_value(const char *text, size_t size)
{
    static const struct {
        int (*read)(struct cli *cli);
        char *flag;
    } uses[] = {
        {read_hold, "--gpus"},    {read_hold, "--memory"},   {read_hold, "--gpu-memory"},
        {read_hold, "--time"},    {read_hold, "--priority"}, {read_hold, "--after"},
        {read_hold, "--mig"},     {read_cancel, "--state"},  {read_cancel, "--user"},
        {read_cancel, "--array"}, {read_report, "--since"},  {read_report, "--by"},
        {read_fence, "--exempt"},
    };

    for (size_t i = 0; i < ELEMENTS(uses); i++) {
        struct cli cli = {3, (char *[]){"allot", uses[i].flag, (char *)text, nullptr}, &command_cancel};

        optind = 0;
        succeeds(uses[i].read(&cli), &cli.err);
    }
}
