/* allot-complete: `allot complete WORD...` says what may finish the last word. The shells' own files only
 * pass the words in and the answer on. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "complete/help.h"
#include "complete/values.h"

#include <ctype.h>
#include <signal.h>

#define PATIENCE_SECONDS 2

/* What the words before the last one amount to. */
struct progress {
    struct buffer arguments; /* strings */
    const struct flag *wants_value;
    bool flags_ended;
};

/* What the form has at the place after the arguments so far: "" if nothing, or NULL if they do not fit it. */
static const char *next_in_form(const struct form *form, const struct buffer *arguments)
{
    const char *place = buffer_text(&form->arguments);

    STRINGS_FOREACH(argument, arguments) {
        auto_free char *choices = must_format("|%s|", place), *chosen = must_format("|%s|", argument);

        if (!*place || (islower(*place) && !strstr(choices, chosen)))
            return NULL;
        if (!strstr(place, "..."))
            place += strlen(place) + 1;
    }
    return place;
}

static bool command_is_next(const struct help *help, const struct progress *progress)
{
    VECTOR_FOREACH(const struct form, form, &help->forms)
        if (strcmp(next_in_form(form, &progress->arguments) ?: "", "COMMAND...") == 0)
            return true;
    return false;
}

/* The flag, if the next word is its value. One-letter flags may be run together, as in "-fg". */
static const struct flag *awaited_value(const struct help *help, const char *word)
{
    const struct flag *flag = word[1] == '-' ? help_find_flag(help, word, strlen(word)) : NULL;

    for (const char *letter = word + 1; word[1] != '-' && *letter; letter++) {
        flag = help_find_flag(help, (char[]){'-', *letter}, 2);
        if (!flag || (flag->value[0] && letter[1]))
            return NULL;
    }
    return flag && flag->value[0] ? flag : NULL;
}

/* Returns the place of the first word of the job's own command, or `count` if that has not begun. */
static int read_words(const struct help *help, char **words, int count, struct progress *progress)
{
    for (int i = 1; i < count; i++) {
        if (progress->wants_value)
            progress->wants_value = NULL;
        else if (!progress->flags_ended && strcmp(words[i], "--") == 0)
            progress->flags_ended = true;
        else if (!progress->flags_ended && words[i][0] == '-' && words[i][1])
            progress->wants_value = awaited_value(help, words[i]);
        else if (command_is_next(help, progress))
            return i;
        else
            strings_add(&progress->arguments, words[i]);
    }
    return count;
}

/* A flag that only some forms mention belongs to those. */
static bool flag_suits(const struct help *help, const struct flag *flag, const struct progress *progress)
{
    bool is_mentioned = false;

    VECTOR_FOREACH(const struct form, form, &help->forms) {
        if (!strings_contain(&form->flags, flag->name))
            continue;
        if (next_in_form(form, &progress->arguments))
            return true;
        is_mentioned = true;
    }
    return !is_mentioned;
}

static void offer_flags(struct offers *offers, const struct help *help, const struct progress *progress)
{
    VECTOR_FOREACH(const struct flag, flag, &help->flags) {
        if (!flag_suits(help, flag, progress))
            continue;
        offers_add(offers, flag->name, flag->description);
        if (flag->letter)
            offers_add(offers, (char[]){'-', flag->letter, '\0'}, flag->description);
    }
}

static void offer_arguments(struct offers *offers, const char *command, const struct help *help,
                            const struct progress *progress)
{
    auto_buffer struct buffer seen = {0};

    VECTOR_FOREACH(const struct form, form, &help->forms) {
        const char *place = next_in_form(form, &progress->arguments);

        if (place && *place && !strings_contain(&seen, place)) {
            strings_add(&seen, place);
            values_offer(offers, command, "", place);
        }
    }
    if (seen.size == 0)
        offer_flags(offers, help, progress);
}

/* `words` starts with the command's name, and has `count` before the one that is being typed. */
static void complete_command(struct offers *offers, char **words, int count)
{
    static char command_kind[32];
    auto_help struct help help = {0};
    struct progress progress = {0};

    help_read(words[0], &help);
    int command_start = read_words(&help, words, count, &progress);
    bool is_flag = !progress.flags_ended && !progress.wants_value && offers->typed[0] == '-';
    const char *equals = is_flag ? strchr(offers->typed, '=') : NULL;
    const struct flag *flag = equals ? help_find_flag(&help, offers->typed, (size_t)(equals - offers->typed))
                                     : progress.wants_value;

    if (command_start < count || (!is_flag && !flag && command_is_next(&help, &progress))) {
        /* The number of words before it, `allot` included. */
        snprintf(command_kind, sizeof command_kind, "command %d", command_start + 1);
        offers->kind = command_kind;
    } else if (flag) {
        offers->lead = equals ? (size_t)(equals + 1 - offers->typed) : 0;
        values_offer(offers, words[0], flag->name, flag->value);
    } else if (is_flag) {
        offer_flags(offers, &help, &progress);
    } else {
        offer_arguments(offers, words[0], &help, &progress);
    }
    buffer_clear(&progress.arguments);
}

static void give_up(int number)
{
    _exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    auto_buffer struct buffer commands = {0};
    struct offers offers = {argv[argc - 1], .kind = "words"};
    char **words = argv + 2;
    int count = argc - 3;

    if (count < 0) {
        fputs("allot-complete is started by a shell, as 'allot complete WORD...'.\n", stderr);
        return EXIT_FAILURE;
    }
    /* A daemon that is stuck must not take the shell with it. */
    signal(SIGALRM, give_up);
    alarm(PATIENCE_SECONDS);

    help_list_commands(&commands);
    if (count == 0 || (count == 1 && strcmp(words[0], "help") == 0)) {
        PAIRS_FOREACH(name, summary, &commands)
            offers_add(&offers, name, summary);
    } else if (pairs_find(&commands, words[0])) {
        complete_command(&offers, words, count);
    }
    if (count == 0 && offers.typed[0] == '-') {
        offers_add(&offers, "--help", "List the commands");
        offers_add(&offers, "--version", "Print the version");
    } else if (count == 0) {
        offers_add(&offers, "help", "Say what a command takes");
    }
    offers_print(&offers);
    buffer_clear(&offers.lines);
    return EXIT_SUCCESS;
}
