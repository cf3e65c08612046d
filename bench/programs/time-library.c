/* Repeats one use of liballot, for one GPU and over one connection, and prints the span of each. */
#include "span.h"
#include <allot/allot.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

typedef int operation(struct allot_client *client, const struct allot_request *request,
                      struct allot_error *error);

static int run(struct allot_client *client, const struct allot_request *request, struct allot_error *error)
{
    struct allot_job *job;

    int r = allot_run(client, request, &job, error);
    if (r < 0)
        return r;
    if (job->state != ALLOT_DONE)
        errx(1, "job %" PRIu64 " ended with status %d: %s", job->id, job->exit_status, job->reason);
    allot_job_free(job);
    return 0;
}

static int submit(struct allot_client *client, const struct allot_request *request, struct allot_error *error)
{
    uint64_t id;

    return allot_submit(client, request, &id, error);
}

static int lease(struct allot_client *client, const struct allot_request *request, struct allot_error *error)
{
    struct allot_job *job;

    int r = allot_acquire(client, request, &job, error);
    if (r < 0)
        return r;
    if (!job->devices[0])
        errx(1, "lease %" PRIu64 " holds no device", job->id);
    r = allot_release(client, job->id, error);
    allot_job_free(job);
    return r;
}

static operation *operation_named(const char *name)
{
    if (strcmp(name, "run") == 0)
        return run;
    if (strcmp(name, "submit") == 0)
        return submit;
    if (strcmp(name, "lease") == 0)
        return lease;
    errx(2, "unknown operation: %s", name);
}

int main(int argc, char **argv)
{
    struct allot_request request = ALLOT_REQUEST_INIT;
    struct allot_client *client;
    struct allot_error error;

    if (argc < 3)
        errx(2, "usage: time-library run|submit|lease COUNT [COMMAND...]");
    operation *operate = operation_named(argv[1]);
    request.resources = "gpu=1";
    request.argv = argv + 3;

    if (allot_connect(NULL, &client, &error) < 0)
        errx(1, "%s", error.message);
    for (int left = (int)strtol(argv[2], NULL, 10); left > 0; left--) {
        uint64_t start_nsec = now_nsec();
        if (operate(client, &request, &error) < 0)
            errx(1, "%s", error.message);
        print_span_since(start_nsec);
    }
    allot_disconnect(client);
    return 0;
}
