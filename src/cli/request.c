#include "cli/request.h"

#include "model/job.h"

#include <sys/param.h>

enum {
    FLAG_DEVICE = 256,
    FLAG_WAIT_TIMEOUT,
    FLAG_NO_BORROW,
    FLAG_MODEL,
    FLAG_MIN_MEMORY,
    FLAG_MIG,
    FLAG_WITH,
    FLAG_SPREAD,
    FLAG_BITSTREAM,
    FLAG_NAME
};

static const struct option new_job_flags[] = {
    {"wait-timeout", required_argument, NULL, FLAG_WAIT_TIMEOUT},
    {"no-borrow", no_argument, NULL, FLAG_NO_BORROW},
    {"queue", required_argument, NULL, 'q'},
    {"output", required_argument, NULL, 'o'},
    {"model", required_argument, NULL, FLAG_MODEL},
    {"min-memory", required_argument, NULL, FLAG_MIN_MEMORY},
    {"mig", required_argument, NULL, FLAG_MIG},
    {"with", required_argument, NULL, FLAG_WITH},
    {"spread", no_argument, NULL, FLAG_SPREAD},
    {"bitstream", required_argument, NULL, FLAG_BITSTREAM},
    {"name", required_argument, NULL, FLAG_NAME},
#define NEW_JOB_ONLY 11
    {"gpus", required_argument, NULL, 'g'},
    {"cpus", required_argument, NULL, 'c'},
    {"memory", required_argument, NULL, 'm'},
    {"resources", required_argument, NULL, 'r'},
    {"device", required_argument, NULL, FLAG_DEVICE},
    {"priority", required_argument, NULL, 'p'},
    {"time", required_argument, NULL, 't'},
    {0},
};

void request_flags_done(struct request_flags *flags)
{
    buffer_clear(&flags->resources);
    buffer_clear(&flags->devices);
    buffer_clear(&flags->conditions);
}

static int add_amount(struct cli *cli, const char *flag, const char *resource, struct request_flags *flags)
{
    uint64_t unused;
    int r = (strcmp(resource, RESOURCE_MEMORY) == 0 ? parse_memory : parse_count)(optarg, &unused, &cli->err);
    if (r < 0)
        return error_wrap(&cli->err, r, "%s", flag);

    buffer_printf(&flags->resources, "%s=%s,", resource, optarg);
    return 0;
}

static void add_choices(struct request_flags *flags, const char *test, const char *choices)
{
    buffer_printf(&flags->conditions, "%s", test);
    for (; *choices; choices++)
        buffer_append(&flags->conditions, *choices == ',' ? "|" : choices, 1);
    buffer_printf(&flags->conditions, ",");
}

static int read_priority(struct cli *cli, int *ret_priority)
{
    uint64_t size;

    if (parse_count(optarg + (optarg[0] == '-' || optarg[0] == '+'), &size, &cli->err) < 0 ||
        size > PRIORITY_MAX)
        return error_say(&cli->err, EINVAL, "--priority: '%s' is not a whole number from -%d to %d", optarg,
                         PRIORITY_MAX, PRIORITY_MAX);
    *ret_priority = optarg[0] == '-' ? -(int)size : (int)size;
    return 0;
}

static int read_flag(struct cli *cli, int flag, struct request_flags *flags)
{
    struct allot_request *request = &flags->request;
    int r = 0;

    switch (flag) {
    case 'g':
        return add_amount(cli, "--gpus", RESOURCE_GPU, flags);
    case 'c':
        return add_amount(cli, "--cpus", RESOURCE_VCORES, flags);
    case 'm':
        return add_amount(cli, "--memory", RESOURCE_MEMORY, flags);
    case 'r':
        buffer_printf(&flags->resources, "%s,", optarg);
        break;
    case FLAG_DEVICE:
        buffer_printf(&flags->devices, "%s,", optarg);
        break;
    case FLAG_MODEL:
        add_choices(flags, "model=", optarg);
        break;
    case FLAG_MIN_MEMORY:
        add_choices(flags, "memory>=", optarg);
        break;
    case FLAG_MIG:
        add_choices(flags, "partition=", strcasecmp(optarg, "any") == 0 ? "*" : optarg);
        break;
    case FLAG_WITH:
        /* An unset shell variable must not turn into no condition. */
        buffer_printf(&flags->conditions, "%s,", *optarg ? optarg : " ");
        break;
    case FLAG_SPREAD:
        request->spread = true;
        break;
    case FLAG_BITSTREAM:
        request->bitstream = optarg;
        break;
    case FLAG_NAME:
        request->name = optarg;
        break;
    case 't':
        flags->has_time_limit = true;
        return cli_read_duration(cli, "--time", &request->time_limit_usec);
    case FLAG_WAIT_TIMEOUT:
        r = cli_read_duration(cli, "--wait-timeout", &request->wait_timeout_usec);
        request->wait_timeout_usec = MAX(request->wait_timeout_usec, 1);
        break;
    case 'p':
        flags->has_priority = true;
        return read_priority(cli, &request->priority);
    case FLAG_NO_BORROW:
        request->no_borrow = true;
        break;
    case 'q':
        request->queue = optarg;
        break;
    default:
        request->output = optarg;
    }
    return r;
}

int request_flags_read(struct cli *cli, bool is_new_job, struct request_flags *flags)
{
    /* The "+" leaves a command's own flags alone even when there is no "--" before it. */
    const char *short_flags = is_new_job ? "+:g:c:m:r:t:p:q:o:" : ":g:c:m:r:t:p:";

    flags->request = (struct allot_request)ALLOT_REQUEST_INIT;
    for (int flag;
         (flag = cli_next_flag(cli, short_flags, new_job_flags + (is_new_job ? 0 : NEW_JOB_ONLY))) != -1;) {
        int r = read_flag(cli, flag, flags);
        if (r < 0)
            return r;
    }
    flags->request.resources = flags->resources.data;
    flags->request.devices = flags->devices.data;
    flags->request.conditions = flags->conditions.data;
    if (!is_new_job)
        return 0;
    flags->request.argv = cli->argv + optind;
    return cli_expect_arguments(cli, 1, -1, "a command to run");
}
