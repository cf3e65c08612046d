/* Makes the calls of liballot that the examples do not, on an idle daemon with four GPUs. */
#include <allot/allot.h>
#include <assert.h>
#include <errno.h>
#include <string.h>

static struct allot_error err;

static void check_end(struct allot_client *client, uint64_t id, enum allot_state state, int exit_status)
{
    struct allot_job *job;

    assert(allot_wait(client, id, &job, &err) == 0);
    assert(job->id == id && job->state == state && job->exit_status == exit_status);
    allot_job_free(job);
}

static void check_submission(struct allot_client *client)
{
    struct allot_request request = ALLOT_REQUEST_INIT;
    uint64_t id;

    request.argv = (char *[]){"/bin/sh", "-c", "[ $PWD = /usr ] && exit $STATUS", NULL};
    request.envp = (char *[]){"STATUS=7", NULL};
    request.directory = "/usr";
    assert(allot_submit(client, &request, &id, &err) == 0);
    check_end(client, id, ALLOT_FAILED, 7);
    assert(allot_release(client, id, &err) == -EINVAL);
}

static void check_refusals(struct allot_client *client)
{
    struct allot_request request = ALLOT_REQUEST_INIT;
    struct allot_client *nobody = NULL;
    struct allot_job *job = NULL;

    assert(allot_connect("absent.sock", &nobody, &err) == -ECONNREFUSED &&
           strstr(err.message, "absent.sock"));
    assert(allot_run(client, &request, &job, &err) == -EINVAL);
    assert(allot_show(client, 999, &job, &err) == -ENOENT);
    request.resources = "gpu=many";
    assert(allot_acquire(client, &request, &job, &err) == -EINVAL && strstr(err.message, "many"));
    request.resources = "gpu=5";
    assert(allot_acquire(client, &request, &job, &err) == -ERANGE && strstr(err.message, "4"));
    assert(!nobody && !job);
}

static void check_contention(struct allot_client *client)
{
    struct allot_request request = ALLOT_REQUEST_INIT;
    struct allot_job *lease, *job;
    const char *const *setting;
    uint64_t id;

    request.devices = "gpu2";
    assert(allot_acquire(client, &request, &lease, &err) == 0);
    assert(lease->state == ALLOT_RUNNING && lease->exit_status == -1);
    assert(strcmp(lease->devices[0], "gpu2") == 0 && !lease->devices[1]);
    for (setting = lease->environment; *setting && strcmp(*setting, "ALLOT_DEVICES=gpu2") != 0;)
        setting++;
    assert(*setting);

    request.argv = (char *[]){"true", NULL};
    assert(allot_submit(client, &request, &id, &err) == 0);
    assert(allot_show(client, id, &job, &err) == 0);
    assert(job->state == ALLOT_WAITING && strstr(job->reason, "gpu2"));
    allot_job_free(job);
    assert(allot_cancel(client, id, 0, &err) == 0);
    check_end(client, id, ALLOT_CANCELLED, 143);

    request.wait_timeout_usec = 1000;
    assert(allot_acquire(client, &request, &job, &err) == -ETIMEDOUT);
    assert(allot_release(client, lease->id, &err) == 0);
    check_end(client, lease->id, ALLOT_DONE, 0);
    allot_job_free(lease);

    request.wait_timeout_usec = 0;
    assert(allot_run(client, &request, &job, &err) == 0 && job->state == ALLOT_DONE);
    allot_job_free(job);
}

static void check_sweep(struct allot_client *client)
{
    struct allot_request request = ALLOT_REQUEST_INIT;
    uint64_t array, follower, repeat, again;

    request.resources = "gpu=0.5";
    request.argv = (char *[]){"/bin/sh", "-c", NULL};
    request.lines = (char *[]){"[ $ALLOT_GPU_SHARE$ALLOT_ATTEMPTS = 0.51 ]", "false", "true", NULL};
    request.array = "1,3%1";
    request.retries = 1;
    assert(allot_submit(client, &request, &array, &err) == 0);
    check_end(client, array, ALLOT_DONE, 0);

    request.array = NULL;
    request.after_failure = (uint64_t[]){array, 0};
    assert(allot_submit(client, &request, &follower, &err) == 0);
    check_end(client, follower, ALLOT_CANCELLED, 1);
    assert(allot_retry(client, array, 1, &repeat, &err) == -EINVAL);
    assert(allot_retry(client, follower, 1, &repeat, &err) == 0);
    check_end(client, repeat, ALLOT_FAILED, 1);
    assert(allot_retry(client, follower, 1, &again, &err) == 0 && again == repeat);
}

static void check_hold(struct allot_client *client)
{
    struct allot_request request = ALLOT_REQUEST_INIT;
    uint64_t id;

    request.resources = "gpu=1";
    request.time_limit_usec = 1000;
    assert(allot_hold(client, &request, &id, &err) == 0);
    check_end(client, id, ALLOT_DONE, 0);
    request.starts_usec = 1;
    assert(allot_hold(client, &request, &id, &err) == -EINVAL && strstr(err.message, "has passed"));
}

int main(void)
{
    struct allot_client *client;

    assert(allot_connect(NULL, &client, &err) == 0);
    check_submission(client);
    check_refusals(client);
    check_contention(client);
    check_sweep(client);
    check_hold(client);
    allot_disconnect(client);
    return 0;
}
