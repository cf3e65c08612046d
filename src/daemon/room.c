#include "daemon/room.h"

#include "base/clock.h"
#include "base/units.h"
#include "daemon/instance.h"
#include "daemon/loads.h"

#include <math.h>
#include <sys/statvfs.h>

/* New jobs are turned away before the room is quite gone, so that those already here can still be ended. */
#define DISK_MARGIN_BYTES ((uint64_t)128 << 10)
#define RESERVE_MARGIN_BYTES ((uint64_t)2 << 20)
/* What always fits in the store's write-ahead log, which cannot grow on a full disk. */
#define SMALL_JOB_BYTES ((uint64_t)32 << 10)
#define ROW_BYTES 512
#define REPLENISH_AFTER_BYTES ((uint64_t)256 << 10)
#define HALF_LIFE_USEC (86400 * USEC_PER_SEC)

/* What each task of an array has a copy of. */
static uint64_t own_bytes(const struct job_command *command)
{
    return command->argv.size + strlen(command->directory ?: "") + strlen(command->output ?: "");
}

static uint64_t job_bytes(const struct job *job, const struct job_command *command)
{
    return ROW_BYTES + own_bytes(command) + (job->array_id ? 0 : command->environment.size) +
           command->task_lines.size + command->task_ranges.size + job->dependencies.size +
           job->request.pins.size + job->request.conditions.size;
}

static struct user_load *load_as_of_now(struct daemon *daemon, uid_t uid)
{
    struct user_load *load = loads_of(&daemon->server, uid);
    uint64_t now_usec = steady_usec();

    load->stored_bytes *= exp2(-(double)(now_usec - load->stored_as_of_usec) / HALF_LIFE_USEC);
    load->stored_as_of_usec = now_usec;
    return load;
}

int room_admit(struct daemon *daemon, const struct job *job, const struct job_command *command,
               struct allot_error *err)
{
    struct statvfs disk;
    if (fstatvfs(daemon->logs.fd, &disk) < 0 || disk.f_blocks == 0)
        return 0;

    uint64_t size = job_bytes(job, command), left = (uint64_t)disk.f_bavail * disk.f_frsize;
    if (left < DISK_MARGIN_BYTES + 2 * size) {
        uint64_t reserve = store_reserve_bytes(daemon->store);

        if (size > SMALL_JOB_BYTES || reserve < RESERVE_MARGIN_BYTES)
            return error_say(err, EIO, "the disk that holds %s is full, so the job cannot be stored",
                             daemon->state_directory);
        if ((job->kind == JOB_BATCH || job->kind == JOB_ARRAY) && !command->output)
            return error_say(err, EIO,
                             "the disk that holds %s is full, so the job's log would be lost; name a file "
                             "elsewhere with --output",
                             daemon->state_directory);
    }

    uint64_t share = (uint64_t)load_as_of_now(daemon, job->uid)->stored_bytes + size +
                     job->tasks.total * own_bytes(command);
    if (share <= left || share <= (left += store_reserve_bytes(daemon->store)))
        return 0;
    return error_say(
        err, EBUSY,
        "with this one, your recent jobs would take %s of the disk that holds %s; the limit for one "
        "user is as much as is left, which is %s",
        format_memory((share >> 20) + 1).text, daemon->state_directory, format_memory(left >> 20).text);
}

void room_charge(const struct live_job *live)
{
    uint64_t size = job_bytes(&live->job, live->command);

    load_as_of_now(live->daemon, live->job.uid)->stored_bytes += (double)size;
    live->daemon->stored_bytes += size;
}

void room_replenish(struct daemon *daemon)
{
    if (daemon->stored_bytes < daemon->replenish_at_bytes || !instance_serves_all_users(daemon->is_private))
        return;
    daemon->replenish_at_bytes = daemon->stored_bytes + REPLENISH_AFTER_BYTES;
    store_keep_reserve(daemon->store);
}
