#include "intake/source.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/spawn.h"

#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <openssl/evp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define CHUNK_BYTES ((size_t)1 << 20)
#define UNWRITTEN_MAX_BYTES (8 * CHUNK_BYTES)

/* How long two changes can be apart and still get the same time: a tick, or where only seconds are kept, two.
 */
#define FINE_STAMP_USEC (20 * USEC_PER_MSEC)
#define COARSE_STAMP_USEC (2 * USEC_PER_SEC)

struct outcome {
    struct source_facts facts;
    struct allot_error err;
    int result;
};

static int become_user(const json_t *rights, struct allot_error *err)
{
    uid_t uid = (uid_t)json_number_at(rights, "uid");
    gid_t gid = (gid_t)json_number_at(rights, "gid");
    const json_t *list = json_object_get(rights, "groups");
    auto_free gid_t *groups = must_calloc(json_array_size(list) + 1, sizeof *groups);
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    for (size_t i = 0; i < json_array_size(list); i++)
        groups[i] = (gid_t)json_integer_value(json_array_get(list, i));
    if (geteuid() == 0 && (setgroups(json_array_size(list), groups) < 0 || setresgid(gid, gid, gid) < 0 ||
                           setresuid(uid, uid, uid) < 0))
        return error_set(err, errno, "cannot take on the submitter's rights");

    /* Root in a container has fewer rights than we do. */
    bool is_done = geteuid() == uid && syscall(SYS_capget, &header, sets) == 0;
    for (size_t i = 0; is_done && i < ELEMENTS(sets); i++)
        sets[i].effective &= (uint32_t)(json_number_at(rights, "capabilities") >> 32 * i);
    /* The user must not be able to trace us, and so choose the hash. */
    if (!is_done || syscall(SYS_capset, &header, sets) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return error_say(err, EPERM, "cannot confirm the submitter's rights");
    return 0;
}

/* As YARN does, but in the job's directory: the file that is named for the id, in any case. */
static int find_by_ip_id(const json_t *request, char **ret_path, struct allot_error *err)
{
    auto_free char *directory = json_dup_bytes(json_object_get(request, "directory"));
    auto_free char *ip_id = json_dup_bytes(json_object_get(request, "ip_id"));
    auto_buffer struct buffer suffixes = {0}, found = {0}, listed = {0};
    auto_closedir DIR *folder = opendir(directory);
    if (!folder)
        return error_set(err, errno, "cannot look for REQUESTED_FPGA_IP_ID in %s", directory);

    json_to_strings(json_object_get(request, "suffixes"), &suffixes);
    for (const struct dirent *entry; (entry = readdir(folder));)
        STRINGS_FOREACH(suffix, &suffixes)
            if (strncasecmp(entry->d_name, ip_id, strlen(ip_id)) == 0 &&
                strcasecmp(entry->d_name + strlen(ip_id), suffix) == 0 &&
                !strings_contain(&found, entry->d_name))
                strings_add(&found, entry->d_name);

    strings_join(&found, " and ", &listed);
    if (found.size == 0)
        return error_say(err, ENOENT, "REQUESTED_FPGA_IP_ID is %s, but %s has no %s%s", ip_id, directory,
                         ip_id, buffer_text(&suffixes));
    if (strings_count(&found) > 1)
        return error_say(err, EINVAL, "REQUESTED_FPGA_IP_ID could mean %s; use --bitstream", listed.data);
    *ret_path = must_format("%s/%s", directory, found.data);
    return 0;
}

static uint64_t to_usec(struct timespec time)
{
    return (uint64_t)time.tv_sec * USEC_PER_SEC + (uint64_t)time.tv_nsec / 1000;
}

/* With the user in it, because a file system that a user has mounted can claim anything of its files. */
static int identify(int fd, const char *path, struct source_facts *facts, struct allot_error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_set(err, errno, "cannot read the bitstream %s", path);
    if (status.st_size == 0)
        return error_say(err, EINVAL, "the bitstream %s is empty", path);
    if ((uint64_t)status.st_size > BITSTREAM_MAX_BYTES)
        return error_say(err, EFBIG, "the bitstream %s is larger than the limit of %" PRIu64 " GiB", path,
                         BITSTREAM_MAX_BYTES >> 30);

    /* Past this, any change to the file gives it another time. */
    uint64_t stamp_usec = status.st_ctim.tv_nsec ? FINE_STAMP_USEC : COARSE_STAMP_USEC;
    uint64_t age_usec = usec_between(to_usec(status.st_ctim), date_usec());
    if (age_usec < stamp_usec)
        usleep((useconds_t)(stamp_usec - age_usec));

    facts->size = (uint64_t)status.st_size;
    snprintf(facts->identity, sizeof facts->identity, "from-%u-%jx-%jx-%" PRIx64 "-%" PRIx64 "-%" PRIx64,
             geteuid(), (uintmax_t)status.st_dev, (uintmax_t)status.st_ino, facts->size,
             to_usec(status.st_mtim), to_usec(status.st_ctim));
    return 0;
}

static int copy(int fd, int copy_fd, struct source_facts *facts, const char *path, struct allot_error *err)
{
    auto_free char *chunk = must_calloc(CHUNK_BYTES, 1);
    EVP_MD_CTX *hash = must(EVP_MD_CTX_new());
    unsigned char digest[EVP_MAX_MD_SIZE];
    bool hashes = EVP_DigestInit(hash, EVP_sha256());
    uint64_t done = 0;

    for (ssize_t size; done <= facts->size && (size = read(fd, chunk, CHUNK_BYTES)) != 0;
         done += (uint64_t)size) {
        if (size < 0)
            return error_set(err, errno, "cannot read the bitstream %s", path);
        hashes &= EVP_DigestUpdate(hash, chunk, (size_t)size);

        int r = fd_write_all(copy_fd, chunk, (size_t)size);
        if (r < 0)
            return error_set(err, r, "cannot keep a copy of the bitstream");
        /* Left to pile up, it would have to be written before the daemon's next commit could be. */
        sync_file_range(copy_fd, (off_t)done, size, SYNC_FILE_RANGE_WRITE);
        if (done > UNWRITTEN_MAX_BYTES)
            sync_file_range(copy_fd, 0, (off_t)(done - UNWRITTEN_MAX_BYTES), SYNC_FILE_RANGE_WAIT_BEFORE);
    }
    if (!hashes || !EVP_DigestFinal(hash, digest, NULL))
        return error_say(err, EIO, "libcrypto cannot compute SHA-256");
    for (size_t i = 0; i < SHA256_DIGITS / 2; i++)
        snprintf(facts->sha256 + 2 * i, 3, "%02x", digest[i]);
    return done == facts->size ? 0 : -ESTALE;
}

/* We are outside the submitter's confinement. So no device is ever opened, and no link in /proc is followed
 * to the daemon's own files. */
static int open_regular(const char *path, struct allot_error *err)
{
    struct open_how how = {O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS};
    auto_close int found = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    struct stat status;

    if (found < 0 || fstat(found, &status) < 0)
        return error_set(err, errno, "cannot read the bitstream %s", path);
    if (!S_ISREG(status.st_mode))
        return error_say(err, EINVAL, "the bitstream %s is not a file", path);

    auto_free char *same = must_format("/proc/self/fd/%d", found);
    int fd = open(same, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? error_set(err, errno, "cannot read the bitstream %s", path) : fd;
}

static int read_as_user(const json_t *request, int copy_fd, struct source_facts *facts,
                        struct allot_error *err)
{
    auto_free char *path = json_dup_bytes(json_object_get(request, "path"));
    int r = become_user(json_object_get(request, "rights"), err);
    if (r == 0 && !path)
        r = find_by_ip_id(request, &path, err);
    if (r < 0 || !path)
        return r;

    const char *name = basename(path), *suffix = strrchr(name, '.');
    struct source_facts before = *facts;
    auto_close int fd = open_regular(path, err);
    if (fd < 0)
        return fd;

    snprintf(facts->name, sizeof facts->name, "%.*s",
             suffix && suffix > name ? (int)(suffix - name) : INT_MAX, name);
    r = copy_fd < 0 ? 0 : copy(fd, copy_fd, facts, path, err);
    if (r == 0)
        r = identify(fd, path, facts, err);
    if (r == -ESTALE || (r == 0 && copy_fd >= 0 && strcmp(before.identity, facts->identity) != 0))
        return error_say(err, EAGAIN, "the bitstream %s changed while it was being read", path);
    return r;
}

int source_read(const json_t *request, int copy_fd, struct source_facts *facts, struct allot_error *err)
{
    struct outcome *outcome =
        mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (outcome == MAP_FAILED)
        return error_set(err, errno, "cannot read the bitstream");

    outcome->facts = *facts;
    outcome->result = error_say(&outcome->err, EIO, "the process that was reading the bitstream was killed");
    pid_t pid = fork();
    if (pid == 0) {
        close(SPAWN_FIRST_FD);
        outcome->result = read_as_user(request, copy_fd, &outcome->facts, &outcome->err);
        _exit(EXIT_SUCCESS);
    }
    if (pid < 0 || waitpid(pid, NULL, 0) < 0)
        outcome->result = error_set(&outcome->err, errno, "cannot read the bitstream");

    int r = outcome->result;
    *facts = outcome->facts;
    *err = outcome->err;
    munmap(outcome, sizeof *outcome);
    return r;
}
