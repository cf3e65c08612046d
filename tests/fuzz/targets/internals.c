/* The small files that allot's programs keep, the paths of YARN's calls, and the parsers in internals.h. */
#include "internals.h"

#include "fuzz.h"
#include "store/mark.h"

#include "agent/notes.c"      // NOLINT(bugprone-suspicious-include): to read a note with no agent
#include "daemon/shims.c"     // NOLINT(bugprone-suspicious-include): to read a record with no shim
#include "executor/cgroups.c" // NOLINT(bugprone-suspicious-include): for read_amount

static void check_report(struct live_job *live, const struct shim_report *report)
{
    if (report)
        assert(report->job_id == live->job.id && strlen(report->failure) < sizeof report->failure &&
               job_state_is_final(shim_report_state(report)));
}

static void read_exit_record(const char *text, size_t size)
{
    static struct daemon daemon;
    struct live_job live = {.job.id = 1};
    struct shim *shim = shim_new(&daemon, "a", -1);

    daemon.state_directory = (char *)scratch_folder();
    free(scratch_file(SHIMS_SUBDIRECTORY "/a" SHIM_RECORD_SUFFIX, text, size));
    attach(shim, &live, check_report);
    hand_in_record(shim);
    assert(!live.shim && daemon.shims.finished == shim);
    shim_free(shim);
}

static void read_store_mark(const char *text, size_t size)
{
    auto_free char *path = scratch_file("mark", text, size);
    uint64_t commits, again;

    assert(mark_read(path, &commits) == 0);
    /* A mark that is too long stays so, and reads as none. */
    auto_close int fd = mark_open(path);
    mark_set(fd, commits);
    assert(mark_read(path, &again) == 0 && again == commits);
}

static void read_yarn_path(const char *text, size_t size)
{
    static char roots[] = "/local\0/local/logs\0/more";
    auto_place struct place place = {};

    if (!place_find(&(struct buffer){roots, sizeof roots}, text, &place))
        return;

    auto_free char *below = must_format("/%s/", place.below);
    assert(!strstr(below, "/../") && !strstr(below, "/./") && (!*place.below || !strstr(below, "//")));
    assert(strcmp(place.root, "/local") != 0 || strncmp(below, "/logs/", strlen("/logs/")) != 0);
}

static void read_yarn_note(const char *text, size_t size)
{
    auto_free char *path = scratch_file("note", text, size);
    auto_note struct note note = {.fd = -1}, again = {.fd = -1};
    auto_close int dir_fd = open(scratch_folder(), O_PATH | O_CLOEXEC);

    assert(open_note(dir_fd, "note", 0, &note) == 0 && save_note(&note) == 0);
    assert(open_note(dir_fd, "note", 0, &again) == -EWOULDBLOCK);
    assert(buffer_equal(&again.devices, note.devices.data, note.devices.size) &&
           buffer_equal(&again.denied, note.denied.data, note.denied.size) &&
           buffer_equal(&again.cards, note.cards.data, note.cards.size));
}

static void read_yarn_limit(const char *text, size_t size)
{
    free(scratch_file("limit", text, size));
    assert(read_amount(scratch_folder(), "limit", true) < AMOUNT_MAX);
    assert(read_amount(scratch_folder(), "limit", false) < AMOUNT_MAX);
}

const struct parser parsers[] = {
    {'e', read_exit_record},
    {'s', read_store_mark},
    {'p', read_yarn_path},
    {'n', read_yarn_note},
    {'y', read_yarn_limit},
    {'c', read_cancel_range},
    {'f', read_flag_value},
    {'r', read_run_packet},
    {'a', read_attach_packet},
    {'l', read_lineage},
    {'k', read_container_status},
    {'m', read_mounts},
    {},
};
