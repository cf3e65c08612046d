#include "intake/cache.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/units.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>

#define UNUSED_MAX_BYTES ((uint64_t)4 << 30)
#define UNUSED_MAX_COPIES 1024
/* For the store and the jobs' logs. */
#define DISK_RESERVE_BYTES ((uint64_t)64 << 20)
/* A copy that was asked for this recently may be about to have a job. */
#define FRESH_SECONDS 60

#define INCOMING_PREFIX "incoming-"

struct copy {
    char name[SHA256_DIGITS + 1];
    time_t used;
    uint64_t size;
};

bool cache_find(int cache_fd, struct source_facts *facts)
{
    flock(cache_fd, LOCK_SH);
    bool is_found = readlinkat(cache_fd, facts->identity, facts->sha256, SHA256_DIGITS) == SHA256_DIGITS &&
                    utimensat(cache_fd, facts->sha256, NULL, 0) == 0;
    flock(cache_fd, LOCK_UN);
    return is_found;
}

static int compare_by_use(const void *a, const void *b)
{
    return (((const struct copy *)a)->used > ((const struct copy *)b)->used) -
           (((const struct copy *)a)->used < ((const struct copy *)b)->used);
}

static bool is_needed(const char *sha256, const struct stat *status, const json_t *in_use)
{
    return json_object_get(in_use, sha256) || status->st_mtime + FRESH_SECONDS >= time(NULL);
}

/* Also clears away links to what has gone, and the halves that were left by a crash. */
static void list_unused(int cache_fd, const json_t *in_use, struct buffer *copies)
{
    auto_closedir DIR *folder = fdopendir(openat(cache_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));

    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        const char *name = entry->d_name;
        struct stat status;

        if (strncmp(name, INCOMING_PREFIX, strlen(INCOMING_PREFIX)) == 0) {
            if (kill((pid_t)strtol(name + strlen(INCOMING_PREFIX), NULL, 10), 0) < 0)
                unlinkat(cache_fd, name, 0);
        } else if (fstatat(cache_fd, name, &status, 0) < 0) {
            if (errno == ENOENT)
                unlinkat(cache_fd, name, 0);
        } else if (strlen(name) == SHA256_DIGITS && !strchr(name, '-') && !is_needed(name, &status, in_use)) {
            struct copy copy = {.used = status.st_mtime, .size = (uint64_t)status.st_size};

            memcpy(copy.name, name, SHA256_DIGITS);
            buffer_append(copies, &copy, sizeof copy);
        }
    }
}

static uint64_t free_bytes(int fd)
{
    struct statvfs disk;

    return fstatvfs(fd, &disk) < 0 || disk.f_blocks == 0 ? UINT64_MAX
                                                         : (uint64_t)disk.f_bavail * disk.f_frsize;
}

/* Of the copies that the same user has brought, which the links named for their sources tell. */
static uint64_t users_bytes(int cache_fd, const char *identity, const json_t *in_use)
{
    auto_closedir DIR *folder = fdopendir(openat(cache_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    size_t prefix_length = (size_t)(strchr(strchr(identity, '-') + 1, '-') + 1 - identity);
    auto_json json_t *counted = must(json_object());
    uint64_t total = 0;

    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char sha256[SHA256_DIGITS + 1] = "";
        struct stat status;

        if (strncmp(entry->d_name, identity, prefix_length) == 0 &&
            readlinkat(cache_fd, entry->d_name, sha256, SHA256_DIGITS) > 0 &&
            !json_object_get(counted, sha256) && fstatat(cache_fd, sha256, &status, 0) == 0 &&
            is_needed(sha256, &status, in_use)) {
            json_object_set_new(counted, sha256, json_true());
            total += (uint64_t)status.st_size;
        }
    }
    return total;
}

static int make_room(int cache_fd, const struct source_facts *facts, const json_t *in_use,
                     struct allot_error *err)
{
    auto_buffer struct buffer copies = {0};
    /* A user leaves as much free as they have taken before, so that others' copies and logs still fit. */
    uint64_t size = facts->size, own_bytes = users_bytes(cache_fd, facts->identity, in_use), unused_bytes = 0;

    list_unused(cache_fd, in_use, &copies);
    size_t n_unused = copies.size / sizeof(struct copy);
    if (n_unused > 0)
        qsort(copies.data, n_unused, sizeof(struct copy), compare_by_use);
    VECTOR_FOREACH(const struct copy, copy, &copies)
        unused_bytes += copy->size;
    VECTOR_FOREACH(const struct copy, copy, &copies) {
        if (unused_bytes <= UNUSED_MAX_BYTES && n_unused <= UNUSED_MAX_COPIES &&
            free_bytes(cache_fd) >= size + own_bytes + DISK_RESERVE_BYTES)
            break;
        unlinkat(cache_fd, copy->name, 0);
        unused_bytes -= copy->size;
        n_unused--;
    }

    if (free_bytes(cache_fd) >= size + own_bytes + DISK_RESERVE_BYTES)
        return 0;
    if (free_bytes(cache_fd) >= size + DISK_RESERVE_BYTES)
        return error_say(err, ENOSPC,
                         "your jobs' bitstreams take %s of the daemon's disk, and the limit for one user is "
                         "as much as is left",
                         format_memory((own_bytes >> 20) + 1).text);
    return error_say(err, ENOSPC, "the daemon's disk has no room for a copy of the bitstream, which is %s",
                     format_memory((size >> 20) + 1).text);
}

int cache_add(int cache_fd, const json_t *request, struct source_facts *facts, struct allot_error *err)
{
    auto_free char *incoming = must_format(INCOMING_PREFIX "%d", getpid());
    auto_close int fd = openat(cache_fd, incoming, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_set(err, errno, "cannot keep a copy of the bitstream");

    /* The room is taken under the lock, or several copies could each count on the same. */
    flock(cache_fd, LOCK_EX);
    int r = make_room(cache_fd, facts, json_object_get(request, "in_use"), err);
    if (r == 0 && fallocate(fd, 0, 0, (off_t)facts->size) < 0 && errno != EOPNOTSUPP)
        r = error_set(err, errno, "cannot keep a copy of the bitstream");
    flock(cache_fd, LOCK_UN);

    if (r == 0)
        r = source_read(request, fd, facts, err);
    flock(cache_fd, LOCK_SH);
    if (r == 0 &&
        (fsync(fd) < 0 || renameat(cache_fd, incoming, cache_fd, facts->sha256) < 0 || fsync(cache_fd) < 0))
        r = error_set(err, errno, "cannot keep a copy of the bitstream");
    /* Without the link, the file is only read again next time. */
    if (r < 0 || (symlinkat(facts->sha256, cache_fd, facts->identity) < 0 && errno != EEXIST))
        unlinkat(cache_fd, incoming, 0);
    flock(cache_fd, LOCK_UN);
    return r;
}
