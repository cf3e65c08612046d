/* The live proof: real jobs, which ask the kernel about every managed node. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/places.h"
#include "cli/doctor.h"
#include "client/foreground.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* Under a second, since a job that will wait no longer than that preempts nobody. */
#define WAIT_USEC (500 * USEC_PER_MSEC)
#define TIME_LIMIT_USEC (30 * USEC_PER_SEC)
#define OUTPUT_MAX_BYTES (1 << 20)

struct trial {
    struct foreground run; /* first, for the hook */
    int input_fd, output_fd;
    const json_t *device;       /* the one to hold, or NULL */
    const struct buffer *paths; /* of all the managed nodes */
};

/* access(2) goes through the same mode and filter checks as open(2), but never reaches the driver, where an
 * open could reset a board on a serial port or wake a GPU. */
int doctor_try_node(const char *path)
{
    return faccessat(AT_FDCWD, path, R_OK | W_OK, 0) == 0 ? 0 : errno;
}

int doctor_probe(char *const *paths)
{
    for (; *paths; paths++)
        printf("%d\n", doctor_try_node(*paths));
    return 0;
}

void doctor_add_nodes(const json_t *device, struct buffer *paths)
{
    auto_buffer struct buffer own = {0};

    json_to_strings(json_object_get(device, "nodes"), &own);
    STRINGS_FOREACH(path, &own)
        if (!strings_contain(paths, path))
            strings_add(paths, path);
}

/* Takes `detail`. */
static void record(struct checkup *checkup, const json_t *device, const char *result, char *detail)
{
    json_array_append_new(checkup->proofs,
                          json_pack("{s:O?, s:s, s:o}", "device", json_object_get(device, "id"), "result",
                                    result, "detail", json_bytes(detail)));
    free(detail);
}

static int give_stdio(struct foreground *run, int stdio[3], struct allot_error *err)
{
    const struct trial *trial = (const struct trial *)run;

    stdio[0] = trial->input_fd;
    stdio[1] = trial->output_fd;
    return 0;
}

static bool is_refusal(int r)
{
    return r == -EINVAL || r == -ERANGE || r == -EPERM || r == -ENOENT || r == -EBUSY;
}

/* In the caller's default queue, or else in the first that will take it. */
static int run_in_any_queue(struct checkup *checkup, struct trial *trial, struct allot_request *request,
                            struct allot_job **ret_job, struct allot_error *err)
{
    struct foreground fresh = {checkup->cli->client, {.on_starting = give_stdio}};
    struct allot_error later_err;

    trial->run = fresh;
    int r = foreground_run(&trial->run, request, ret_job, err);
    for (size_t i = 1; is_refusal(r) && i < json_array_size(checkup->queues); i++) {
        request->queue = json_text_at(json_array_get(checkup->queues, i), "path");
        trial->run = fresh;
        r = foreground_run(&trial->run, request, ret_job, &later_err);
        if (r < 0 && !is_refusal(r))
            *err = later_err;
    }
    return r;
}

static int run_probe(struct checkup *checkup, struct trial *trial, struct allot_job **ret_job,
                     struct allot_error *err)
{
    auto_buffer struct buffer words = {0};
    char program[PATH_MAX];

    int r = installed_path(FULL_CLIENT_PROGRAM, program, err);
    if (r < 0)
        return r;
    strings_add(&words, program);
    strings_add(&words, command_doctor.name);
    strings_add(&words, PROBE_FLAG);
    buffer_append(&words, trial->paths->data, trial->paths->size);

    auto_free char **argv = strings_array(&words);
    auto_free char *id = json_dup_bytes(json_object_get(trial->device, "id"));
    struct allot_request request = ALLOT_REQUEST_INIT;
    request.name = "allot doctor";
    request.argv = argv;
    request.directory = "/";
    /* So that it runs on a machine whose every core is taken. */
    request.resources = "vcores=0";
    request.devices = id;
    request.wait_timeout_usec = WAIT_USEC;
    request.time_limit_usec = TIME_LIMIT_USEC;
    return run_in_any_queue(checkup, trial, &request, ret_job, err);
}

/* By number, since one node can have several paths. */
static bool is_among(const char *path, const struct buffer *own_paths)
{
    struct stat node, own;

    STRINGS_FOREACH(own_path, own_paths)
        if (stat(path, &node) == 0 && stat(own_path, &own) == 0 && node.st_rdev == own.st_rdev &&
            (node.st_mode & S_IFMT) == (own.st_mode & S_IFMT))
            return true;
    return false;
}

struct tally {
    size_t opened, denied, untried; /* the first two as they should be */
    struct buffer leaked, withheld; /* paths */
};

static void count_verdicts(const struct trial *trial, char *output, struct tally *tally)
{
    auto_buffer struct buffer own = {0};

    doctor_add_nodes(trial->device, &own);
    STRINGS_FOREACH(path, trial->paths) {
        const char *line = strsep(&output, "\n");
        long verdict = line && *line ? strtol(line, NULL, 10) : EIO;
        bool is_own = is_among(path, &own);

        /* A node's mode is checked first, and then the filter is never asked. */
        if (verdict != 0 && verdict != EPERM)
            tally->untried++;
        else if (is_own != (verdict == 0))
            strings_add(is_own ? &tally->withheld : &tally->leaked, path);
        else
            (*(is_own ? &tally->opened : &tally->denied))++;
    }
}

static void fail(struct checkup *checkup, const json_t *device, const char *code, const char *fix,
                 char *detail)
{
    doctor_note(checkup->problems, code, fix, "%s", detail);
    record(checkup, device, "failed", detail);
}

static void judge(struct checkup *checkup, const struct trial *trial, const char *who,
                  const struct tally *tally)
{
    auto_buffer struct buffer text = {0};

    strings_join(tally->leaked.size ? &tally->leaked : &tally->withheld, ", ", &text);
    if (tally->leaked.size > 0) {
        fail(checkup, trial->device, "not-denied",
             "restart allotd, in case the node has new numbers; if this stays, something removes jobs' BPF "
             "filters",
             must_format("%s can open %s", who, text.data));
    } else if (tally->withheld.size > 0) {
        fail(checkup, trial->device, "own-denied",
             "a cgroup above the jobs denies it: remove DevicePolicy and DeviceAllow from allotd's slice, or "
             "give its "
             "container the device",
             must_format("%s is denied its own %s", who, text.data));
    } else if ((trial->device ? tally->opened : tally->denied) == 0) {
        record(checkup, trial->device, "skipped",
               must_format("the nodes for %s are missing, or closed to you", who));
    } else {
        if (trial->device)
            buffer_printf(&text, "can open its own and is denied the %zu other node%s", tally->denied,
                          tally->denied == 1 ? "" : "s");
        else
            buffer_printf(&text, "is denied %zu node%s", tally->denied, tally->denied == 1 ? "" : "s");
        if (tally->untried > 0)
            buffer_printf(&text, "; %zu more could not be tried", tally->untried);
        record(checkup, trial->device, "passed", must_format("%s %s", who, text.data));
    }
}

static void prove(struct checkup *checkup, const json_t *device, const struct buffer *paths)
{
    auto_close int input_fd = open("/dev/null", O_RDONLY | O_CLOEXEC),
                   output_fd = memfd_create("verdicts", MFD_CLOEXEC);
    struct trial trial = {.input_fd = input_fd, .output_fd = output_fd, .device = device, .paths = paths};
    auto_free char *name = json_dup_bytes(json_object_get(device, "name")),
                   *who = must_format("a job with %s", name ?: "no device");
    auto_allot_job struct allot_job *job = NULL;
    struct allot_error err;

    int r = run_probe(checkup, &trial, &job, &err);
    if (r < 0 ? is_refusal(r) : job->exit_status == ALLOT_EXIT_WAIT_TIMEOUT) {
        record(checkup, device, "skipped",
               must_format("%s cannot run now: %s", who, r < 0 ? err.message : job->reason));
    } else if (r < 0 || job->state != ALLOT_DONE) {
        fail(checkup, device, "job-failed", "remove that cause; the daemon's log may say more",
             must_format("%s failed: %s", who,
                         r < 0          ? err.message
                         : *job->reason ? job->reason
                                        : "it gave no reason"));
    } else {
        auto_buffer struct buffer output = {0};
        struct tally tally = {0};

        lseek(output_fd, 0, SEEK_SET);
        fd_read_all(output_fd, OUTPUT_MAX_BYTES, &output);
        count_verdicts(&trial, output.data, &tally);
        judge(checkup, &trial, who, &tally);
        buffer_clear(&tally.leaked);
        buffer_clear(&tally.withheld);
    }
}

/* A card that holds a bitstream is left alone, since the clean-up after a job may erase it. */
static bool may_borrow(const json_t *device)
{
    return strcmp(json_text_at(device, "state"), "free") == 0 && !*json_text_at(device, "pool") &&
           !json_is_object(json_object_get(device, "bitstream")) &&
           json_array_size(json_object_get(device, "nodes")) > 0;
}

void doctor_prove_denial(struct checkup *checkup)
{
    auto_buffer struct buffer paths = {0}, plugins = {0};

    for (size_t i = 0; i < json_array_size(checkup->devices); i++)
        doctor_add_nodes(json_array_get(checkup->devices, i), &paths);
    if (strcmp(json_text_at(checkup->machine, "isolation"), "enforced") != 0 || paths.size == 0) {
        record(
            checkup, NULL, "skipped",
            must(strdup(paths.size ? "advisory isolation denies nothing" : "no device has a node to deny")));
        return;
    }

    prove(checkup, NULL, &paths);
    for (size_t i = 0; i < json_array_size(checkup->devices); i++) {
        const json_t *device = json_array_get(checkup->devices, i);

        if (may_borrow(device) && !strings_contain(&plugins, json_text_at(device, "plugin"))) {
            strings_add(&plugins, json_text_at(device, "plugin"));
            prove(checkup, device, &paths);
        }
    }
    if (plugins.size == 0)
        record(checkup, NULL, "skipped", must(strdup("no device is free for a job to hold")));
}
