/*
 * Runs a command on devices, as `allot run` does.
 *
 *   cc run-job.c -o run-job $(pkg-config --cflags --libs allot)
 *   ./run-job gpu=2,memory=8Gi python train.py
 */
#include <allot/allot.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    struct allot_request request = ALLOT_REQUEST_INIT;
    struct allot_client *client = NULL;
    struct allot_job *job = NULL;
    struct allot_error err;
    int status = ALLOT_EXIT_FAILURE;

    if (argc < 3) {
        fputs("Usage: run-job RESOURCES COMMAND...\n", stderr);
        return status;
    }
    request.resources = argv[1];
    request.argv = &argv[2];

    /* A job that fails is not an error of the call: it has a status, and perhaps a reason. */
    if (allot_connect(NULL, &client, &err) < 0 || allot_run(client, &request, &job, &err) < 0) {
        fprintf(stderr, "run-job: %s\n", err.message);
    } else {
        if (job->reason[0])
            fprintf(stderr, "run-job: %s\n", job->reason);
        status = job->exit_status;
    }

    allot_job_free(job);
    allot_disconnect(client);
    return status;
}
