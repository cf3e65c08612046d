#include "complete/help.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/places.h"
#include "base/spawn.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/wait.h>

#define HELP_MAX_BYTES (1 << 16)
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

void help_done(struct help *help)
{
    VECTOR_FOREACH(struct form, form, &help->forms) {
        buffer_clear(&form->arguments);
        buffer_clear(&form->flags);
    }
    buffer_clear(&help->forms);
    buffer_clear(&help->flags);
}

/* `command` may be NULL. */
static void ask_for_help(const char *command, struct buffer *text)
{
    char program[PATH_MAX];
    struct allot_error err;
    int ends[2];
    pid_t pid;

    if (installed_path(FULL_CLIENT_PROGRAM, program, &err) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return;

    int r = spawn_helper((char *[]){program, "help", (char *)command, NULL}, environ, ends[1], NULL, 0, &pid,
                         &err);
    close(ends[1]);
    fd_read_all(ends[0], HELP_MAX_BYTES, text);
    close(ends[0]);
    if (r == 0)
        waitpid(pid, NULL, 0);
}

void help_parse_commands(char *text, struct buffer *commands)
{
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        if (strncmp(line, "  ", 2) != 0 || !islower(line[2]))
            continue;
        line += 2;
        strings_add(commands, strsep(&line, " "));
        strings_add(commands, line ? line + strspn(line, " ") : "");
    }
}

void help_list_commands(struct buffer *commands)
{
    auto_buffer struct buffer text = {0};

    ask_for_help(NULL, &text);
    help_parse_commands(text.data, commands);
}

static struct flag *find_flag(const struct help *help, const char *word, size_t length)
{
    VECTOR_FOREACH(struct flag, flag, &help->flags)
        if (length == 2 ? word[1] == flag->letter
                        : strlen(flag->name) == length && strncmp(flag->name, word, length) == 0)
            return flag;
    return NULL;
}

const struct flag *help_find_flag(const struct help *help, const char *word, size_t length)
{
    return find_flag(help, word, length);
}

/* Reads "-g, --gpus N" or "--json" and moves past it. */
static struct flag *read_flag(struct help *help, const char **text)
{
    const char *rest = *text;
    char letter = 0;

    if (rest[1] != '-' && rest[1]) {
        letter = rest[1];
        rest += strncmp(rest + 2, ", --", 4) == 0 ? 4 : 0;
    }

    size_t length = rest[1] == '-' ? strspn(rest, NAME_CHARACTERS) : strnlen(rest, 2);
    struct flag *flag = find_flag(help, rest, length);
    if (!flag) {
        buffer_append(&help->flags, &(struct flag){0}, sizeof *flag);
        flag = (struct flag *)(void *)(help->flags.data + help->flags.size) - 1;
        snprintf(flag->name, sizeof flag->name, "%.*s", (int)length, rest);
    }
    if (letter)
        flag->letter = letter;
    rest += length;

    /* Its value follows after one space, and its description after more. Choices say more than a name. */
    if (rest[0] == ' ' && isalnum(rest[1])) {
        length = strcspn(rest + 1, " ])");
        if (!islower(flag->value[0]))
            snprintf(flag->value, sizeof flag->value, "%.*s", (int)length, rest + 1);
        rest += 1 + length + (rest[1 + length] == ']' && strchr(flag->value, '['));
    }
    *text = rest;
    return flag;
}

/* A line may list several flags, with commas, before their description. */
static void read_flag_line(struct help *help, const char *line)
{
    const char *description = strstr(line, "  ") ?: "";

    for (; *line == '-'; line += strncmp(line, ", ", 2) == 0 ? 2 : 0) {
        struct flag *flag = read_flag(help, &line);

        snprintf(flag->description, sizeof flag->description, "%s", description + strspn(description, " "));
    }
}

/* Brackets are passed over, and "(ID | RANGE)..." becomes one argument, "ID|RANGE...". */
static void read_form(struct help *help, const char *line)
{
    struct form form = {0};
    bool follows_argument = false, joins = false;

    while (*(line += strspn(line, " []()"))) {
        auto_free char *word = must(strndup(line, strcspn(line, " []()")));
        bool is_joint = strcmp(word, "|") == 0 || strcmp(word, "...") == 0;

        if (word[0] == '-' && strcmp(word, "--") != 0) {
            strings_add(&form.flags, read_flag(help, &line)->name);
            line += *line == '|';
            follows_argument = false;
            continue;
        }
        line += strlen(word);
        joins = follows_argument && (joins || is_joint);
        follows_argument = joins || (isalnum(word[0]) && strcmp(word, "OPTIONS") != 0);
        form.arguments.size -= joins;
        if (follows_argument)
            strings_add(&form.arguments, word);
        joins = joins && word[0] == '|';
    }
    buffer_append(&help->forms, &form, sizeof form);
}

void help_parse(const char *command, char *text, struct help *help)
{
    auto_free char *call = must_format("allot %s", command);

    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        size_t indent = strncmp(line, "Usage: ", 7) == 0 ? 7 : strspn(line, " ");

        line += indent;
        if (indent > 0 && strncmp(line, call, strlen(call)) == 0)
            read_form(help, line + strlen(call));
        else if (indent > 0 && indent <= strlen("  -g, ") && line[0] == '-')
            read_flag_line(help, line);
    }
    read_flag_line(help, "-h, --help  Say what it takes");
}

void help_read(const char *command, struct help *help)
{
    auto_buffer struct buffer text = {0};

    ask_for_help(command, &text);
    help_parse(command, text.data, help);
}
