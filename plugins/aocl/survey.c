#include "aocl/survey.h"

#include "aocl/diagnose.h"
#include "aocl/nodes.h"
#include "base/alloc.h"
#include "base/cleanup.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/param.h>

#define PAUSE_MAX_CHECKS 16

void survey_done(struct survey *survey)
{
    buffer_clear(&survey->cards);
    buffer_clear(&survey->nodes);
}

/* A plugin has no file of its own. This folder of the daemon's is one that all its plugin processes can open,
 * and that no other user can. */
static int open_lock(void)
{
    auto_free char *path = must_format("/proc/%d/fd", getppid());

    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int survey_hold_off(void)
{
    int lock_fd = open_lock();

    if (lock_fd >= 0)
        flock(lock_fd, LOCK_SH);
    return lock_fd;
}

/* Returns whether it passed. */
static bool complete_card(const struct roots *roots, struct card *card)
{
    bool has_numbers = nodes_find_numbers(roots, card) || card->major > 0;
    bool passed = has_numbers && !card->fault[0];

    if (!has_numbers && !card->fault[0])
        snprintf(card->fault, sizeof card->fault, "%s/%s is not a device node", roots->dev,
                 card->physical_name);
    /* After a restart under running jobs, the tool fails their cards because it cannot open them. */
    if (has_numbers && card->fault[0] && nodes_are_open(roots, card))
        card->fault[0] = '\0';
    return passed;
}

static void run_diagnose(struct survey *survey, const struct fpga_driver *driver)
{
    const struct allot_host *host = driver->host;
    const char *output = NULL;
    int r =
        host->run(host, (const char *[]){driver->tool, "diagnose", NULL}, NULL, &output, &survey->problem);

    buffer_clear(&survey->cards);
    diagnose_parse(output ?: "", &survey->cards);

    /* One bad card fails the whole command. And where the plugin is only being tried, cards that the tool
     * does not know are another plugin's, to be left in peace. */
    bool has_answer = survey->cards.size > 0 || (!host->is_listed && r != -ENOENT);
    survey->has_run = true;
    survey->result = has_answer ? 0 : r < 0 ? r : error_say(&survey->problem, ENODEV, "aocl finds no card");
    survey->is_in_doubt = !has_answer;
    VECTOR_FOREACH(struct card, card, &survey->cards)
        survey->is_in_doubt |= !complete_card(&driver->roots, card);

    survey->checks_waited = 0;
    survey->pause_checks = survey->is_in_doubt ? MIN(MAX(2 * survey->pause_checks, 1), PAUSE_MAX_CHECKS) : 0;
}

static bool are_all_dfl_ports(const struct buffer *nodes)
{
    STRINGS_FOREACH(node, nodes)
        if (strncmp(node, "dfl-", strlen("dfl-")) != 0)
            return false;
    return true;
}

int survey_check(struct survey *survey, const struct fpga_driver *driver, bool is_held, struct buffer *cards,
                 struct allot_error *err)
{
    auto_buffer struct buffer nodes = {0};
    bool is_listed = driver->host->is_listed;

    nodes_describe(&driver->roots, &nodes);
    if (!is_listed && nodes.size == 0)
        return error_say(err, ENODEV, "%s has no node of an aocl card", driver->roots.dev);

    auto_close int lock_fd = open_lock();
    bool is_programming = lock_fd >= 0 && flock(lock_fd, LOCK_EX | LOCK_NB) < 0;
    bool is_stale = !buffer_equal(&survey->nodes, nodes.data, nodes.size);
    bool is_due = is_stale || (survey->is_in_doubt && ++survey->checks_waited >= survey->pause_checks);
    if (!survey->has_run ||
        (is_due && !is_held && !is_programming && !nodes_are_open(&driver->roots, NULL))) {
        buffer_assign(&survey->nodes, nodes.data, nodes.size);
        run_diagnose(survey, driver);
        is_stale = false;
    }
    if (survey->result == -ENOENT)
        return error_say(err, !is_listed && are_all_dfl_ports(&nodes) ? ENODEV : ENOENT,
                         "cannot find %s; set the aocl plugin's `tool`", driver->tool);
    if (survey->result < 0)
        return error_say(err, survey->result, "%s", survey->problem.message);

    /* Aliases are counted off afresh by each command, so programming one might now hit another job's card. */
    buffer_append(cards, survey->cards.data, survey->cards.size);
    if (is_stale)
        VECTOR_FOREACH(struct card, card, cards)
            snprintf(
                card->fault, sizeof card->fault,
                "a card has come or gone, which renumbers aliases; they are read again when none is in use");
    return 0;
}
