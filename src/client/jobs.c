/* The public calls that have a single reply. */
#include "base/cleanup.h"
#include "client/client.h"
#include "client/convert.h"

static int call_with_request(struct allot_client *client, const struct allot_request *request,
                             enum job_kind kind, json_t **ret_reply, struct allot_error *err)
{
    json_t *parameters;
    int r = convert_request(request, kind, &parameters, err);
    if (r < 0)
        return r;
    return kind == JOB_LEASE ? client_call(client, "Acquire", parameters, CALL_LASTING, ret_reply, err)
                             : client_call(client, kind == JOB_HOLD ? "Hold" : "Submit", parameters,
                                           CALL_BRIEF, ret_reply, err);
}

static int queue_job(struct allot_client *client, const struct allot_request *request, enum job_kind kind,
                     uint64_t *ret_id, struct allot_error *err)
{
    auto_json json_t *reply = NULL;
    int r = call_with_request(client, request, kind, &reply, err);

    if (r == 0)
        *ret_id = json_number_at(reply, "id");
    return r;
}

int allot_submit(struct allot_client *client, const struct allot_request *request, uint64_t *ret_id,
                 struct allot_error *err)
{
    return queue_job(client, request, JOB_BATCH, ret_id, err);
}

int allot_hold(struct allot_client *client, const struct allot_request *request, uint64_t *ret_id,
               struct allot_error *err)
{
    return queue_job(client, request, JOB_HOLD, ret_id, err);
}

int allot_retry(struct allot_client *client, uint64_t id, int failed_only, uint64_t *ret_id,
                struct allot_error *err)
{
    auto_json json_t *reply = NULL;

    free(take_pointer(&client->notice));
    int r = client_call(client, "Retry", json_pack("{s:I, s:b}", "id", (json_int_t)id, "failed", failed_only),
                        CALL_BRIEF, &reply, err);
    if (r == 0)
        *ret_id = json_number_at(reply, "id");
    return r;
}

int allot_acquire(struct allot_client *client, const struct allot_request *request,
                  struct allot_job **ret_job, struct allot_error *err)
{
    auto_json json_t *reply = NULL;
    struct allot_job *job;

    int r = call_with_request(client, request, JOB_LEASE, &reply, err);
    if (r == 0)
        r = convert_job(reply, &job, err);
    if (r != 0)
        return r;

    if (job->state != ALLOT_RUNNING) {
        r = error_say(err, job->state == ALLOT_TIMEOUT ? ETIMEDOUT : ECANCELED, "%s", job->reason);
        allot_job_free(job);
        return r;
    }
    *ret_job = job;
    return 0;
}

int allot_release(struct allot_client *client, uint64_t id, struct allot_error *err)
{
    return client_call(client, "Release", json_pack("{s:I}", "id", (json_int_t)id), CALL_BRIEF, NULL, err);
}

static int call_for_job(struct allot_client *client, const char *method, enum call_patience patience,
                        uint64_t id, struct allot_job **ret_job, struct allot_error *err)
{
    auto_json json_t *reply = NULL;
    int r = client_call(client, method, json_pack("{s:I}", "id", (json_int_t)id), patience, &reply, err);

    return r < 0 ? r : convert_job(reply, ret_job, err);
}

int allot_show(struct allot_client *client, uint64_t id, struct allot_job **ret_job, struct allot_error *err)
{
    return call_for_job(client, "Show", CALL_BRIEF, id, ret_job, err);
}

int allot_wait(struct allot_client *client, uint64_t id, struct allot_job **ret_job, struct allot_error *err)
{
    return call_for_job(client, "Wait", CALL_LASTING, id, ret_job, err);
}

int allot_cancel(struct allot_client *client, uint64_t id, uint64_t grace_usec, struct allot_error *err)
{
    return client_call(client, "Cancel",
                       json_pack("{s:I, s:I}", "id", (json_int_t)id, "grace_usec", (json_int_t)grace_usec),
                       CALL_BRIEF, NULL, err);
}
