#include "cli/request.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "cli/ids.h"
#include "cli/lines.h"
#include "model/job.h"

#include <inttypes.h>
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
    FLAG_NAME,
    FLAG_GPU_MEMORY,
    FLAG_AFTER,
    FLAG_AFTER_FAILURE,
    FLAG_AFTER_ANY,
    FLAG_ARRAY,
    FLAG_EACH,
    FLAG_RETRIES,
    FLAG_TTY,
    FLAG_IMAGE,
    FLAG_ENGINE,
    FLAG_ENGINE_OPTION,
    FLAG_AT,
    FLAG_NO_WAIT
};

static const struct option command_flags[] = {
    {"output", required_argument, NULL, 'o'},
    {"array", required_argument, NULL, FLAG_ARRAY},
    {"each", required_argument, NULL, FLAG_EACH},
    {"retries", required_argument, NULL, FLAG_RETRIES},
    {"tty", no_argument, NULL, FLAG_TTY},
    {"image", required_argument, NULL, FLAG_IMAGE},
    {"engine", required_argument, NULL, FLAG_ENGINE},
    {"engine-option", required_argument, NULL, FLAG_ENGINE_OPTION},
};

static const struct option hold_flags[] = {
    {"at", required_argument, NULL, FLAG_AT},
    {"no-wait", no_argument, NULL, FLAG_NO_WAIT},
};

static const struct option new_job_flags[] = {
    {"gpu-memory", required_argument, NULL, FLAG_GPU_MEMORY},
    {"after", required_argument, NULL, FLAG_AFTER},
    {"after-failure", required_argument, NULL, FLAG_AFTER_FAILURE},
    {"after-any", required_argument, NULL, FLAG_AFTER_ANY},
    {"wait-timeout", required_argument, NULL, FLAG_WAIT_TIMEOUT},
    {"no-borrow", no_argument, NULL, FLAG_NO_BORROW},
    {"queue", required_argument, NULL, 'q'},
    {"model", required_argument, NULL, FLAG_MODEL},
    {"min-memory", required_argument, NULL, FLAG_MIN_MEMORY},
    {"mig", required_argument, NULL, FLAG_MIG},
    {"with", required_argument, NULL, FLAG_WITH},
    {"spread", no_argument, NULL, FLAG_SPREAD},
    {"bitstream", required_argument, NULL, FLAG_BITSTREAM},
    {"name", required_argument, NULL, FLAG_NAME},
};

static const struct option need_flags[] = {
    /* Or this abbreviation would be ambiguous. */
    {"gpu", required_argument, NULL, 'g'},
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
    for (size_t i = 0; i < ELEMENTS(flags->after); i++)
        buffer_clear(&flags->after[i]);
    buffer_clear(&flags->lines);
    free((void *)flags->line_array);
    image_flags_done(&flags->image);
}

static int add_amount(struct cli *cli, const char *flag, const char *resource, struct request_flags *flags)
{
    uint64_t unused;
    double part;
    int r = strcmp(resource, RESOURCE_GPU) == 0 && parse_decimal(optarg, &part) && strchr(optarg, '.')
                ? 0
                : (strcmp(resource, RESOURCE_MEMORY) == 0 ? parse_memory : parse_count)(optarg, &unused,
                                                                                        &cli->err);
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

static int read_dependencies(struct cli *cli, struct buffer *ids)
{
    auto_free char *copy = must(strdup(optarg));
    size_t size_before = ids->size;

    for (char *rest = copy; rest;) {
        const char *item = strsep(&rest, ", \t\r\n");
        uint64_t id;
        if (!*item)
            continue;

        int r = job_name_read(cli, item, &id);
        if (r == 0 && id == 0)
            r = error_say(&cli->err, ENOENT, "there is no job 0");
        if (r < 0)
            return error_wrap(&cli->err, r, "--after");
        buffer_append(ids, &id, sizeof id);
    }
    /* An unset shell variable must not turn into a job that starts at once. */
    return ids->size > size_before ? 0 : error_say(&cli->err, EINVAL, "--after: the list of jobs is empty");
}

static int read_number(struct cli *cli, const char *flag, number_parser *parse, uint64_t *ret_value)
{
    int r = parse(optarg, ret_value, &cli->err);

    return r < 0 ? error_wrap(&cli->err, r, "%s", flag) : 0;
}

/* The flags that say when it runs, and how often. */
static int read_plan_flag(struct cli *cli, int flag, struct request_flags *flags)
{
    switch (flag) {
    case FLAG_ARRAY:
        flags->request.array = optarg;
        return 0;
    case FLAG_EACH:
        flags->each_path = optarg;
        return 0;
    case FLAG_RETRIES:
        return read_number(cli, "--retries", parse_count, &flags->request.retries);
    case FLAG_AT:
        flags->at = optarg;
        return 0;
    case FLAG_NO_WAIT:
        flags->no_wait = true;
        return 0;
    default:
        return read_dependencies(cli, &flags->after[flag - FLAG_AFTER]);
    }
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
        flags->adds_time = optarg[0] == '+';
        optarg += flags->adds_time;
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
    case 'o':
        request->output = optarg;
        break;
    case FLAG_TTY:
        request->terminal = true;
        break;
    case FLAG_IMAGE:
        flags->image.name = optarg;
        break;
    case FLAG_ENGINE:
        flags->image.engine = optarg;
        break;
    case FLAG_ENGINE_OPTION:
        strings_add(&flags->image.options, optarg);
        break;
    case FLAG_GPU_MEMORY:
        r = read_number(cli, "--gpu-memory", parse_memory, &request->gpu_memory_mib);
        return r == 0 && request->gpu_memory_mib == 0
                   ? error_say(&cli->err, EINVAL, "--gpu-memory must be more than 0")
                   : r;
    default:
        return read_plan_flag(cli, flag, flags);
    }
    return r;
}

static const uint64_t *end_list(struct buffer *ids)
{
    if (ids->size > 0)
        buffer_append(ids, &(uint64_t){0}, sizeof(uint64_t));
    return (const void *)ids->data;
}

static void warn_of_embedded_mark(char *const *argv)
{
    const char *embedding = NULL;

    for (; *argv; argv++)
        if (strcmp(*argv, "{}") == 0)
            return;
        else if (strstr(*argv, "{}"))
            embedding = *argv;
    if (embedding)
        log_line("only an argument that is {} alone is replaced, so '%s' stays, and each line is added last",
                 embedding);
}

static int take_command(struct cli *cli, struct request_flags *flags)
{
    static char *const shell[] = {"/bin/sh", "-c", "--", "{}", NULL};

    flags->request.argv = cli->argv + optind;
    if (!flags->each_path)
        return cli_expect_arguments(cli, 1, -1, "a command to run");

    int r = lines_read(flags->each_path, &flags->lines, &cli->err);
    if (r < 0)
        return r;
    flags->request.lines = flags->line_array = strings_array(&flags->lines);
    if (optind == cli->argc)
        flags->request.argv = shell;
    warn_of_embedded_mark(flags->request.argv);
    return 0;
}

static int apply_image(struct cli *cli, struct request_flags *flags)
{
    /* Or listings would show only the program that starts the container. */
    if (!flags->request.name && flags->image.name && strlen(flags->image.name) <= JOB_NAME_MAX_BYTES)
        flags->request.name = flags->image.name;
    return image_wrap_command(&flags->image, &flags->request.argv, &cli->err);
}

int request_flags_read(struct cli *cli, enum request_use use, struct request_flags *flags)
{
    /* The "+" leaves a command's own flags alone even when there is no "--" before it. */
    static const char *const short_flags[] = {[REQUEST_COMMAND] = "+:g:c:m:r:t:p:q:o:",
                                              [REQUEST_HOLD] = ":g:c:m:r:t:p:q:",
                                              [REQUEST_CHANGE] = ":g:c:m:r:t:p:"};
    auto_buffer struct buffer known = {0};

    if (use == REQUEST_COMMAND)
        buffer_append(&known, command_flags, sizeof command_flags);
    if (use == REQUEST_HOLD)
        buffer_append(&known, hold_flags, sizeof hold_flags);
    if (use != REQUEST_CHANGE)
        buffer_append(&known, new_job_flags, sizeof new_job_flags);
    buffer_append(&known, need_flags, sizeof need_flags);

    flags->request = (struct allot_request)ALLOT_REQUEST_INIT;
    for (int flag; (flag = cli_next_flag(cli, short_flags[use], (const void *)known.data)) != -1;) {
        int r = read_flag(cli, flag, flags);
        if (r < 0)
            return r;
    }
    flags->request.resources = flags->resources.data;
    flags->request.devices = flags->devices.data;
    flags->request.conditions = flags->conditions.data;
    flags->request.after = end_list(&flags->after[0]);
    flags->request.after_failure = end_list(&flags->after[1]);
    flags->request.after_any = end_list(&flags->after[2]);
    if (use == REQUEST_COMMAND)
        return take_command(cli, flags) ?: apply_image(cli, flags);
    return use == REQUEST_HOLD ? cli_expect_arguments(cli, 0, 0, "") : 0;
}

void cli_announce_job(const struct cli *cli, uint64_t id)
{
    if (allot_notice(cli->client))
        log_line("%s", allot_notice(cli->client));
    printf("%" PRIu64 "\n", id);
}
