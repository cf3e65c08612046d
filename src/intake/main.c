/*
 * allot-intake: gets one job's bitstream into the daemon's cache, so that the daemon never waits on a user's
 * file system. It answers one request on descriptor 3, with the copy's hash and the file's name.
 */
#include "base/cleanup.h"
#include "base/file.h"
#include "base/spawn.h"
#include "intake/cache.h"
#include "protocol/stream.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

static int take_in(const json_t *request, struct source_facts *facts, struct allot_error *err)
{
    int r = source_read(request, -1, facts, err);
    if (r < 0)
        return r;

    auto_free char *cache = json_dup_bytes(json_object_get(request, "cache"));
    r = make_directories(cache, 0700);
    auto_close int cache_fd = r < 0 ? -1 : open(cache, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cache_fd < 0)
        return error_set(err, r < 0 ? r : errno, "cannot create %s", cache);
    return cache_find(cache_fd, facts) ? 0 : cache_add(cache_fd, request, facts, err);
}

int main(void)
{
    auto_json json_t *request = NULL, *reply = NULL;
    struct source_facts facts = {0};
    struct allot_error err;
    struct stream stream;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    stream_init(&stream, SPAWN_FIRST_FD, REPLY_MAX_BYTES);
    if (stream_receive(&stream, &request, &err) < 0) {
        fputs("allot-intake is started by allotd.\n", stderr);
        return EXIT_FAILURE;
    }

    reply = take_in(request, &facts, &err) < 0
                ? json_pack("{s:o}", "error", json_bytes(err.message))
                : json_pack("{s:s, s:o}", "sha256", facts.sha256, "name", json_bytes(facts.name));
    int r = stream_queue(&stream, reply);
    if (r == 0)
        r = stream_flush(&stream);
    stream_close(&stream);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
