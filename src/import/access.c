/* ACLs. In YARN a grant on a queue or on any ancestor is enough, administrators may submit too, and the root
 * is open to everyone until both its lists are set. In allot a queue's `submit` replaces its parent's. So
 * each queue gets the union that YARN would have used. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "import/import.h"

#define SUBMIT_KEY "acl_submit_applications"
#define ADMIN_KEY "acl_administer_queue"
#define NO_BREAK_SPACE "\xc2\xa0"

struct acl {
    const struct property *source;
    bool is_everyone;
    struct buffer names; /* strings, in allot's form */
};

/* Who may submit to a queue, apart from the admins that are named on the way down to it. */
struct grant {
    const struct yarn_queue *opener; /* the highest queue that lets everyone in */
    const char *opening_key;
    struct buffer names;
};

static void add_unique(struct buffer *names, const struct buffer *more)
{
    STRINGS_FOREACH(name, more)
        if (!strings_contain(names, name))
            strings_add(names, name);
}

static void read_names(struct import *import, struct acl *acl, char *list, const char *prefix)
{
    auto_buffer struct buffer names = {0};

    list = hadoop_trim(list);
    if (strcmp(list, "*") == 0) {
        acl->is_everyone = true;
        return;
    }
    hadoop_split(list, ",\n", &names);
    STRINGS_FOREACH(name, &names) {
        /* YARN takes * and @ literally here, and allot would let more people in. */
        if (strchr("*@~", name[0])) {
            settings_note(import->settings, acl->source, "'%s' is left out, since it is nobody's name", name);
            continue;
        }
        if (strpbrk(name, " \t") || strstr(name, NO_BREAK_SPACE))
            settings_note(import->settings, acl->source,
                          "'%s' is one name, as in YARN: commas part names, and one plain space parts users "
                          "from groups",
                          name);
        if (!name[strspn(name, "0123456789")])
            settings_note(import->settings, acl->source, "'%s' is a name to YARN, but may be an id to allot",
                          name);

        auto_free char *entry = must_format("%s%s", prefix, name);
        if (!strings_contain(&acl->names, entry))
            strings_add(&acl->names, entry);
    }
}

/* Users come before the first space and groups after it, so the value must not be trimmed. */
static struct acl read_acl(struct import *import, const struct yarn_queue *queue, const char *key)
{
    struct acl acl = {queue_setting(import, queue, key)};

    if (!acl.source) {
        acl.is_everyone = !queue->parent;
        return acl;
    }

    auto_free char *copy = must(strdup(acl.source->value));
    char *groups = copy;
    read_names(import, &acl, strsep(&groups, " "), "");
    if (groups)
        read_names(import, &acl, groups, "@");
    if (acl.is_everyone)
        buffer_clear(&acl.names);
    return acl;
}

static void write_names(struct import *import, const struct yarn_queue *queue, const char *key,
                        const struct buffer *names)
{
    int list = output_list(import->output, queue->node, key, OUTPUT_INLINE);

    STRINGS_FOREACH(name, names)
        output_name(import->output, list, NULL, name);
}

static void note_overruled(struct import *import, const struct acl *submit, const struct acl *admin,
                           const struct grant *grant)
{
    if (admin->source && admin->is_everyone)
        settings_note(import->settings, admin->source,
                      "'*' is not carried over: only named admins may cancel other people's jobs");
    if (submit->source && !submit->is_everyone && grant->opener)
        settings_note(
            import->settings, submit->source,
            "keeps nobody out, in YARN or here, because %s.%s is %s; set 'submit' to close the queue",
            grant->opener->yarn_path, grant->opening_key,
            queue_setting(import, grant->opener, grant->opening_key) ? "'*'" : "'*' by default");
}

static void convert_queue(struct import *import, const struct yarn_queue *queue, const struct grant *above,
                          const struct buffer *root_admins)
{
    struct acl submit = read_acl(import, queue, SUBMIT_KEY), admin = read_acl(import, queue, ADMIN_KEY);
    struct grant grant = {above->opener, above->opening_key};
    auto_buffer struct buffer admins = {0};

    if (!grant.opener && (submit.is_everyone || admin.is_everyone))
        grant = (struct grant){queue, submit.is_everyone ? SUBMIT_KEY : ADMIN_KEY};
    add_unique(&grant.names, &above->names);
    add_unique(&grant.names, &submit.names);
    note_overruled(import, &submit, &admin, &grant);

    if (root_admins)
        add_unique(&admins, root_admins);
    add_unique(&admins, &admin.names);
    if (queue->parent) {
        if (grant.opener == queue && !root_admins)
            output_name(import->output, queue->node, "submit", "*");
        else if (!grant.opener && (root_admins || grant.names.size > above->names.size))
            write_names(import, queue, "submit", &grant.names);
        if (admins.size > 0)
            write_names(import, queue, "admins", &admins);
    }

    YARN_CHILDREN_FOREACH(child, queue)
        convert_queue(import, child, &grant, queue->parent ? NULL : &admins);
    buffer_clear(&grant.names);
    buffer_clear(&submit.names);
    buffer_clear(&admin.names);
}

void import_access(struct import *import)
{
    const struct property *enabled = settings_take(import->settings, "yarn.acl.enable");

    if (enabled && !settings_flag(import->settings, enabled, false))
        settings_note(import->settings, enabled, "no equivalent: allot always enforces the queues' ACLs");
    convert_queue(import, import->root, &(struct grant){0}, NULL);
}
