/* Says why each property that no step took is missing from the config. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "import/import.h"

/* The first part of each key that YARN 3.5 reads for a queue, between spaces. */
static const char queue_keys[] =
    " accessible-node-labels acl_administer_queue acl_administer_reservations acl_application_max_priority"
    " acl_list_reservations acl_submit_applications acl_submit_reservations allow-zero-capacity-sum"
    " auto-create-child-queue auto-queue-creation-v2 average-capacity capacity default-application-lifetime"
    " default-application-priority default-node-label-expression disable_preemption "
    "instantaneous-max-capacity"
    " intra-queue-preemption leaf-queue-template max-parallel-apps maximum-allocation maximum-allocation-mb"
    " maximum-allocation-vcores maximum-am-resource-percent maximum-application-lifetime maximum-applications"
    " maximum-capacity minimum-user-limit-percent multi-node-sorting ordering-policy priority queues "
    "reservable"
    " reservation-agent reservation-enforcement-window reservation-move-on-expiry reservation-planner"
    " reservation-policy reservation-window show-reservations-as-queues state user-limit-factor "
    "user-settings ";

static bool is_queue_key(const char *key)
{
    auto_free char *word = must_format(" %.*s ", (int)strcspn(key, "."), key);

    return strstr(queue_keys, word) != NULL;
}

static void note_queue_leftover(struct import *import, const struct property *property)
{
    const char *key = property->name + strlen(SCHEDULER_PREFIX);
    auto_free char *path = must(strdup(key));
    const struct yarn_queue *queue = import->root;

    for (char *dot = strchr(path, '.'); dot; dot = strchr(dot + 1, '.')) {
        *dot = '\0';
        const struct yarn_queue *deeper = import_find_queue(import, path);
        *dot = '.';
        if (!deeper)
            break;
        queue = deeper;
    }
    key += strlen(queue->yarn_path) + 1;

    if (is_queue_key(key))
        settings_note(import->settings, property, "no equivalent");
    else if (strchr(key, '.'))
        settings_note(import->settings, property, "ignored, as in YARN, since %.*s is not in %s.queues",
                      (int)strcspn(key, "."), key, queue->yarn_path);
    else
        settings_note(import->settings, property, "ignored, as in YARN, which has no such key");
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

void import_note_leftovers(struct import *import)
{
    /* Values are never shown: yarn-site.xml may hold passwords. */
    for (const struct property *property = import->settings->properties; property;
         property = property->hh.next) {
        if (property->is_used || !property->written)
            continue;
        if (import->root && starts_with(property->name, SCHEDULER_PREFIX "root."))
            note_queue_leftover(import, property);
        else if (starts_with(property->name, "yarn.nodemanager.resource-plugins"))
            settings_note(import->settings, property,
                          "no equivalent: allot finds devices itself, or see 'devices'");
        else
            settings_note(import->settings, property, "no equivalent");
    }
}
