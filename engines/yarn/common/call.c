#include "common/call.h"

#include "base/cleanup.h"
#include "base/units.h"
#include "common/cfg.h"

#include <limits.h>
#include <signal.h>

#define DIGITS "0123456789"
#define CONTAINER_ID_MAX_BYTES 127
#define CGROUPS_PREFIX "cgroups="

/* How many numbers follow, each after an underscore; 0 if anything else does. */
static size_t count_numbers(const char *text, bool may_have_epoch)
{
    size_t count = 0;

    for (; *text; count++) {
        if (*text++ != '_')
            return 0;
        text += count == 0 && may_have_epoch && *text == 'e';
        if (strspn(text, DIGITS) == 0)
            return 0;
        text += strspn(text, DIGITS);
    }
    return count;
}

static size_t numbers_after(const char *word, const char *text, bool may_have_epoch)
{
    bool fits = strncmp(text, word, strlen(word)) == 0 && strlen(text) <= CONTAINER_ID_MAX_BYTES;

    return fits ? count_numbers(text + strlen(word), may_have_epoch) : 0;
}

bool is_container_id(const char *text)
{
    size_t count = numbers_after("container", text, true);

    return count == 4 || count == 5;
}

static int wrong_count(const char *verb, struct allot_error *err)
{
    return refuse(err, YARN_BAD_ARGUMENTS, "wrong number of arguments to %s", verb);
}

static int parse_ids(char **words, struct call *call, struct allot_error *err)
{
    call->application = words[0];
    call->container = words[1];
    if (numbers_after("application", call->application, false) != 2)
        return refuse(err, YARN_BAD_ARGUMENTS, "'%s' is not an application id", call->application);
    if (!is_container_id(call->container))
        return refuse(err, YARN_BAD_CONTAINER_ID, "'%s' is not a container id", call->container);
    if (!*call->user || strchr(call->user, '/') || !call->user[strspn(call->user, ".")])
        return refuse(err, YARN_BAD_ARGUMENTS, "'%s' is not a user's name", call->user);
    return 0;
}

static int parse_localize(int count, char **words, struct call *call, struct allot_error *err)
{
    if (count < 6)
        return wrong_count("localize", err);

    call->tokens = words[2];
    split_list(words[3], "%", &call->local_dirs);
    split_list(words[4], "%", &call->log_dirs);
    call->command = words + 5;
    return parse_ids(words, call, err);
}

static int parse_launch(int count, char **words, struct call *call, struct allot_error *err)
{
    const char *scheme = count > 5 ? words[5] : "";
    /* Hadoop 3.2 and earlier name no scheme. */
    int rest = strcmp(scheme, "--https") == 0 ? 8 : strcmp(scheme, "--http") == 0 ? 6 : 5;
    if (count == rest + 5)
        return refuse(err, YARN_NOT_SERVED,
                      "allot cannot shape a container's traffic; turn off "
                      "yarn.nodemanager.resource.network.enabled");
    if (count != rest + 4 || strncmp(words[rest + 3], CGROUPS_PREFIX, strlen(CGROUPS_PREFIX)) != 0)
        return wrong_count("launch", err);

    call->work_dir = words[2];
    call->script = words[3];
    call->tokens = words[4];
    call->keystore = rest == 8 ? words[6] : NULL;
    call->truststore = rest == 8 ? words[7] : NULL;
    call->pid_file = words[rest];
    split_list(words[rest + 1], "%", &call->local_dirs);
    split_list(words[rest + 2], "%", &call->log_dirs);
    split_list(words[rest + 3] + strlen(CGROUPS_PREFIX), "%", &call->cgroup_files);
    return parse_ids(words, call, err);
}

static int parse_signal(int count, char **words, struct call *call, struct allot_error *err)
{
    if (count != 2)
        return wrong_count("signal", err);
    if (parse_count(words[0], &call->pid, err) < 0 || call->pid > INT_MAX ||
        parse_count(words[1], &call->signal, err) < 0 || call->signal >= NSIG)
        return refuse(err, YARN_BAD_ARGUMENTS, "'%s %s' is not a pid and a signal", words[0], words[1]);
    return 0;
}

static int parse_delete(int count, char **words, struct call *call, struct allot_error *err)
{
    if (count == 0 || (count == 1 && !*words[0]))
        return refuse(err, YARN_NOTHING_TO_DELETE, "there is no path to delete");

    if (count == 1)
        strings_add(&call->paths, words[0]);
    for (int i = 1; i < count; i++)
        buffer_printf(&call->paths, "%s/%s%c", words[i], words[0], '\0');
    return 0;
}

static int parse_list(int count, char **words, struct call *call, struct allot_error *err)
{
    if (count != 1)
        return wrong_count("list", err);
    strings_add(&call->paths, words[0]);
    return 0;
}

int call_parse(char **argv, const struct buffer *cfg, struct call *call, struct allot_error *err)
{
    static const struct {
        enum call_kind kind;
        int (*parse)(int count, char **words, struct call *call, struct allot_error *err);
    } commands[] = {{CALL_LOCALIZE, parse_localize},
                    {CALL_LAUNCH, parse_launch},
                    {CALL_SIGNAL, parse_signal},
                    {CALL_DELETE, parse_delete},
                    {CALL_OTHER},
                    {CALL_LIST, parse_list}};
    uint64_t number;
    int argc = 0;

    while (argv[argc])
        argc++;
    if (argc > 1 && strncmp(argv[1], "--module-", strlen("--module-")) == 0)
        return module_parse(argc - 1, argv + 1, cfg, call, err);
    if (argc > 1 && argv[1][0] == '-') {
        call->kind = strcmp(argv[1], "--checksetup") == 0 ? CALL_CHECK_SETUP : CALL_OTHER;
        return 0;
    }
    if (argc < 4)
        return refuse(err, YARN_BAD_ARGUMENTS, "a NodeManager runs this; see 'allot yarn --help'");
    if (parse_count(argv[3], &number, err) < 0)
        return refuse(err, YARN_UNKNOWN_COMMAND, "'%s' is not a command's number", argv[3]);
    if (number >= ELEMENTS(commands) || !commands[number].parse)
        return 0;

    call->kind = commands[number].kind;
    call->run_as = argv[1];
    call->user = argv[2];
    return commands[number].parse(argc - 4, argv + 4, call, err);
}

void call_done(struct call *call)
{
    buffer_clear(&call->local_dirs);
    buffer_clear(&call->log_dirs);
    buffer_clear(&call->cgroup_files);
    buffer_clear(&call->paths);
    buffer_clear(&call->module.excluded);
    buffer_clear(&call->module.allowed);
}
