#include "agent/notes.h"

#include "agent/paths.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "common/cfg.h"
#include "model/resource.h"

#include <fcntl.h>
#include <sys/file.h>

void note_done(struct note *note)
{
    buffer_clear(&note->devices);
    buffer_clear(&note->denied);
    buffer_clear(&note->cards);
    close_fd(&note->fd);
}

/* Every note is read and written under this lock. */
static int lock_notes(const struct agent *agent)
{
    auto_close int fd = open_run_directory(agent);

    return fd < 0 ? fd : flock(fd, LOCK_EX) < 0 ? -errno : take_fd(&fd);
}

/* Locks it too. -EWOULDBLOCK, with the note read, if its container is running. */
static int open_note(int dir_fd, const char *container, int flags, struct note *note)
{
    note->fd = dir_fd < 0 ? -1 : openat(dir_fd, container, O_RDWR | O_CLOEXEC | flags, 0600);
    if (note->fd < 0)
        return dir_fd < 0 ? dir_fd : -errno;

    auto_buffer struct buffer text = {0};
    fd_read_all(note->fd, SIZE_MAX, &text);
    auto_json json_t *json = json_loads(buffer_text(&text), JSON_ALLOW_NUL, NULL);
    json_to_strings(json_object_get(json, "devices"), &note->devices);
    json_to_strings(json_object_get(json, "denied"), &note->denied);
    json_to_strings(json_object_get(json, "cards"), &note->cards);
    return flock(note->fd, LOCK_EX | LOCK_NB) < 0 ? -errno : 0;
}

static int save_note(const struct note *note)
{
    auto_json json_t *json =
        json_pack("{s:o, s:o, s:o}", "devices", json_from_strings(&note->devices), "denied",
                  json_from_strings(&note->denied), "cards", json_from_strings(&note->cards));
    auto_free char *text = must(json_dumps(json, JSON_COMPACT));

    return ftruncate(note->fd, 0) < 0 || lseek(note->fd, 0, SEEK_SET) < 0
               ? -errno
               : fd_write_all(note->fd, text, strlen(text));
}

static int blame_note(struct agent *agent, int status, int r)
{
    if (r == -EWOULDBLOCK)
        return refuse(agent->err, status, "%s is already running", agent->call.container);
    return fail(agent->err, status, r, "cannot keep a note in %s" RUN_DIRECTORY_SUFFIX, agent->socket_path);
}

static void add_missing(struct buffer *strings, const struct buffer *more)
{
    STRINGS_FOREACH(item, more)
        if (!strings_contain(strings, item))
            strings_add(strings, item);
}

static void remove_all(struct buffer *strings, const struct buffer *unwanted)
{
    STRINGS_FOREACH(item, unwanted)
        strings_remove(strings, item);
}

enum others_step {
    LEAVE_OUT_ALL,
    LEAVE_OUT_RUNNING,
    TAKE_FROM_UNSTARTED,
};

static void compare_with_others(const struct agent *agent, int dir_fd, enum others_step step,
                                struct buffer *cards)
{
    auto_closedir DIR *directory = fdopendir(openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));

    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        auto_note struct note other = {.fd = -1};

        if (!is_container_id(entry->d_name) || strcmp(entry->d_name, agent->call.container) == 0)
            continue;
        bool is_running = open_note(dir_fd, entry->d_name, 0, &other) == -EWOULDBLOCK;
        if (step == LEAVE_OUT_ALL || (step == LEAVE_OUT_RUNNING && is_running)) {
            remove_all(cards, &other.cards);
        } else if (step == TAKE_FROM_UNSTARTED && !is_running && other.cards.size > 0) {
            remove_all(&other.cards, cards);
            save_note(&other);
        }
    }
}

/* Hadoop excludes only the FPGAs that are free, so what it leaves are this container's and other containers'.
 * If the others' notes account for all of them, one that has not started is wrong: it was made out of turn,
 * or its container has failed since. */
static int guess_cards(struct agent *agent, int dir_fd, const struct buffer *left, struct buffer *cards)
{
    buffer_assign(cards, left->data, left->size);
    compare_with_others(agent, dir_fd, LEAVE_OUT_ALL, cards);
    if (cards->size > 0 || left->size == 0)
        return 0;

    buffer_assign(cards, left->data, left->size);
    compare_with_others(agent, dir_fd, LEAVE_OUT_RUNNING, cards);
    if (cards->size == 0)
        return refuse(agent->err, YARN_FAILED, "every FPGA that %s may have is held by another container",
                      agent->call.container);
    compare_with_others(agent, dir_fd, TAKE_FROM_UNSTARTED, cards);
    return 0;
}

/* A number that is not allot's is left to the list of those that are excluded. */
static int find_allowed(struct agent *agent, const struct yarn_devices *devices, struct buffer *ids)
{
    STRINGS_FOREACH(number, &agent->call.module.allowed) {
        auto_free char *as_block = must_format("b%s", number + 1);
        const struct yarn_device *device = yarn_devices_find(devices, number);

        if (!device && !agent->call.module.resource)
            device = yarn_devices_find(devices, as_block);
        if (!device && strncmp(number, "c 0:", strlen("c 0:")) == 0)
            return refuse(agent->err, YARN_FAILED,
                          "YARN gives out %s, which is no longer in pool " YARN_POOL
                          "; restart the NodeManager",
                          number + strlen("c "));
        if (device && !device->in_pool)
            return refuse(agent->err, YARN_FAILED,
                          "YARN gives out %s, which is not in pool " YARN_POOL "; see 'allot yarn setup'",
                          json_text_at(device->view, "name"));
        if (device)
            strings_add(ids, device->id);
    }
    return 0;
}

static int find_unexcluded(struct agent *agent, const struct yarn_devices *devices, struct buffer *ids)
{
    const struct module *module = &agent->call.module;
    const struct yarn_device *stranger = NULL;
    bool knows_major = false;

    POOL_FOREACH(device, devices, module->resource) {
        knows_major |= device->major == module->major;
        if (device->major != module->major)
            stranger = device;
        else if (!strings_contain(&module->excluded, device->number.text))
            strings_add(ids, device->id);
    }
    if (stranger && !knows_major)
        return refuse(agent->err, YARN_FAILED, "%s.major-device-number in " CFG_NAME " is %u, but %s has %u",
                      module->resource, module->major, json_text_at(stranger->view, "name"), stranger->major);
    return 0;
}

int notes_take_module(struct agent *agent)
{
    const struct module *module = &agent->call.module;
    auto_client struct allot_client *client = NULL;
    auto_devices struct yarn_devices devices = {0};
    auto_buffer struct buffer left = {0};

    if (connect_patiently(agent->socket_path, &client, agent->err) < 0 ||
        yarn_devices_load(client, "ListDevices", &devices, agent->err) < 0)
        return YARN_FAILED;
    int status = (module->lists_allowed ? find_allowed : find_unexcluded)(agent, &devices, &left);
    if (status != 0)
        return status;

    auto_close int dir_fd = lock_notes(agent);
    auto_note struct note note = {.fd = -1};
    int r = open_note(dir_fd, agent->call.container, O_CREAT, &note);
    if (r < 0)
        return blame_note(agent, YARN_FAILED, r);

    if (module->resource && strcmp(module->resource, RESOURCE_FPGA) == 0)
        status = guess_cards(agent, dir_fd, &left, &note.cards);
    else
        add_missing(&note.devices, &left);
    /* As in a cgroup, what any call has denied stays denied. */
    add_missing(&note.denied, &module->excluded);
    STRINGS_FOREACH(number, &note.denied) {
        const struct yarn_device *device = yarn_devices_find(&devices, number);

        strings_remove(&note.devices, device ? device->id : "");
        strings_remove(&note.cards, device ? device->id : "");
    }
    r = save_note(&note);
    return r < 0 ? blame_note(agent, YARN_FAILED, r) : status;
}

int notes_claim(struct agent *agent, struct note *note)
{
    auto_close int dir_fd = lock_notes(agent);
    int r = open_note(dir_fd, agent->call.container, O_CREAT, note);

    add_missing(&note->devices, &note->cards);
    return r < 0 ? blame_note(agent, YARN_CANNOT_RUN, r) : 0;
}

void notes_drop_claimed(const struct agent *agent, struct note *note)
{
    auto_close int dir_fd = lock_notes(agent);

    unlinkat(dir_fd, agent->call.container, 0);
    close_fd(&note->fd);
}

void notes_drop_unused(const struct agent *agent, const char *container)
{
    auto_close int dir_fd = lock_notes(agent);
    auto_note struct note note = {.fd = -1};

    if (open_note(dir_fd, container, 0, &note) == 0)
        unlinkat(dir_fd, container, 0);
}
