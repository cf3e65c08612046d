/* Runs the commands on standard input one after another, and prints the span of each. A command is a line of
 * words between tabs, the first of them a path. What the commands print goes to standard error. */
#include "child.h"
#include "span.h"
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORDS_MAX 32

static void split_words(char *line, char *words[static WORDS_MAX + 1])
{
    size_t count = 0;

    for (char *word = strtok(line, "\t\n"); word; word = strtok(NULL, "\t\n")) {
        if (count == WORDS_MAX)
            errx(2, "a command has more than %d words", WORDS_MAX);
        words[count++] = word;
    }
    if (count == 0)
        errx(2, "a command is empty");
    words[count] = NULL;
}

int main(void)
{
    posix_spawn_file_actions_t redirections;
    char *line = NULL;
    size_t capacity = 0;

    int null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (null_fd < 0)
        err(1, "cannot open /dev/null");
    posix_spawn_file_actions_init(&redirections);
    posix_spawn_file_actions_adddup2(&redirections, null_fd, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&redirections, STDERR_FILENO, STDOUT_FILENO);

    while (getline(&line, &capacity, stdin) > 0) {
        char *words[WORDS_MAX + 1];
        pid_t pid;

        split_words(line, words);
        uint64_t start_nsec = now_nsec();
        errno = posix_spawn(&pid, words[0], &redirections, NULL, words, environ);
        if (errno != 0)
            err(1, "cannot run %s", words[0]);
        await_success(pid, words[0]);
        print_span_since(start_nsec);
    }
    free(line);
    posix_spawn_file_actions_destroy(&redirections);
    return 0;
}
