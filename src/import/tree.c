/* The queues that the `queues` keys declare, from the root down. Keys of any other queue are never read. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "import/import.h"

#include <ctype.h>

/* What allotd reads. */
#define DEPTH_MAX 12
#define CHILDREN_MAX 1024
#define QUEUES_MAX 4096
#define NAME_MAX_BYTES 64

struct yarn_queue *import_find_queue(const struct import *import, const char *yarn_path)
{
    struct yarn_queue *queue;

    HASH_FIND_STR(import->root, yarn_path, queue);
    return queue;
}

/* Takes both paths. */
static struct yarn_queue *add_queue(struct import *import, struct yarn_queue *parent, char *yarn_path,
                                    char *path)
{
    struct yarn_queue *queue = must_calloc(1, sizeof *queue);

    queue->yarn_path = yarn_path;
    queue->path = path;
    queue->parent = parent;
    HASH_ADD_KEYPTR(hh, import->root, yarn_path, strlen(yarn_path), queue);
    return queue;
}

static bool is_name_taken(const struct yarn_queue *parent, const char *name)
{
    YARN_CHILDREN_FOREACH(sibling, parent)
        if (strcasecmp(last_part(sibling->path), name) == 0)
            return true;
    return strcasecmp(name, "root") == 0;
}

/* YARN allows any character in a name, and tells names apart by case. */
static char *choose_path(struct import *import, const struct yarn_queue *parent, const char *yarn_name)
{
    char stem[NAME_MAX_BYTES + 1], name[NAME_MAX_BYTES + 1];

    snprintf(stem, sizeof stem, "%s", yarn_name);
    for (char *letter = stem; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && *letter != '-')
            *letter = '_';
    memcpy(name, stem, sizeof name);
    for (unsigned short number = 2; is_name_taken(parent, name); number++)
        snprintf(name, sizeof name, "%.*s-%hu", NAME_MAX_BYTES - 6, stem, number);

    if (strcmp(name, yarn_name) != 0)
        settings_note(import->settings, parent->children_source,
                      "'%s' is renamed '%s': names are letters, digits, _ and -, and case does not matter",
                      yarn_name, name);
    return must_format("%s.%s", parent->path, name);
}

static int read_children(struct import *import, struct yarn_queue *queue, int depth)
{
    struct settings *settings = import->settings;
    auto_buffer struct buffer names = {0};

    static const char *const switches[] = {"auto-create-child-queue.enabled",
                                           "auto-queue-creation-v2.enabled"};
    for (size_t i = 0; i < ELEMENTS(switches); i++) {
        const struct property *property = queue_setting(import, queue, switches[i]);
        if (settings_flag(settings, property, false)) {
            queue->creates_children = true;
            settings_note(settings, property, "no equivalent: allot makes no queues on demand");
        }
    }

    const struct property *list = queue->children_source = queue_setting(import, queue, "queues");
    if (!list)
        return 0;
    hadoop_split(list->value, ",", &names);
    if (names.size > 0 && depth == DEPTH_MAX)
        return settings_refuse(settings, list, "queues are nested deeper than the limit of %d", DEPTH_MAX);
    if (strings_count(&names) > CHILDREN_MAX)
        return settings_refuse(settings, list, "more children than the limit of %d", CHILDREN_MAX);

    struct yarn_queue **link = &queue->first_child;
    STRINGS_FOREACH(name, &names) {
        auto_free char *yarn_path = must_format("%s.%s", queue->yarn_path, name);
        if (import_find_queue(import, yarn_path)) {
            settings_note(settings, list, "%s is listed twice, and imported once", name);
            continue;
        }
        if (HASH_COUNT(import->root) == QUEUES_MAX)
            return settings_refuse(settings, list, "more queues than the limit of %d", QUEUES_MAX);

        struct yarn_queue *child =
            add_queue(import, queue, take_pointer(&yarn_path), choose_path(import, queue, name));
        *link = child;
        link = &child->next_sibling;
        int r = read_children(import, child, depth + 1);
        if (r < 0)
            return r;
    }
    return 0;
}

static const struct property *first_queue_setting(const struct settings *settings)
{
    static const char prefix[] = SCHEDULER_PREFIX "root.";

    for (const struct property *property = settings->properties; property; property = property->hh.next)
        if (strncmp(property->name, prefix, strlen(prefix)) == 0)
            return property;
    return NULL;
}

int import_read_tree(struct import *import)
{
    const struct property *first = first_queue_setting(import->settings);
    if (!first)
        return 0;

    struct yarn_queue *root = add_queue(import, NULL, must(strdup("root")), must(strdup("root")));
    int r = read_children(import, root, 0);
    if (r < 0 || root->first_child)
        return r;
    if (!root->creates_children)
        return settings_refuse(import->settings, root->children_source ?: first,
                               "there are no queues; list them in " SCHEDULER_PREFIX "root.queues");

    /* The root's ACLs and limits need a queue to go on. */
    root->first_child = add_queue(import, root, must(strdup("root.default")), must(strdup("root.default")));
    return 0;
}

void import_free_tree(struct import *import)
{
    struct yarn_queue *queue = import->root;

    HASH_CLEAR(hh, import->root);
    while (queue) {
        struct yarn_queue *next = queue->hh.next;
        free(queue->yarn_path);
        free(queue->path);
        free(queue);
        queue = next;
    }
}
