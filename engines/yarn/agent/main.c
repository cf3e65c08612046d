/* allot-yarn-agent: see agent.h. */
#include "agent/notes.h"
#include "agent/paths.h"
#include "agent/workspace.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "common/cfg.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

static void agent_done(struct agent *agent)
{
    json_decref(agent->charter);
    json_decref(agent->order);
    free(agent->socket_path);
    buffer_clear(&agent->local_dirs);
    buffer_clear(&agent->log_dirs);
    buffer_clear(&agent->manager.groups);
    buffer_clear(&agent->user.groups);
    buffer_clear(&agent->cfg);
    buffer_clear(&agent->output);
    call_done(&agent->call);
    stream_close(&agent->channel);
}

static bool read_charter(struct agent *agent)
{
    auto_close int fd = CHARTER_FD;
    auto_buffer struct buffer text = {0};

    if (lseek(fd, 0, SEEK_SET) < 0 || fd_read_all(fd, SIZE_MAX, &text) < 0)
        return false;
    agent->charter = json_loads(buffer_text(&text), JSON_ALLOW_NUL, NULL);
    agent->socket_path = json_dup_bytes(json_object_get(agent->charter, "socket"));

    const json_t *settings = json_object_get(agent->charter, "settings");
    json_to_strings(json_object_get(settings, "local_dirs"), &agent->local_dirs);
    json_to_strings(json_object_get(settings, "log_dirs"), &agent->log_dirs);
    account_read_manager(agent);
    return agent->socket_path != NULL;
}

/* Beside the shims, so that stopping allotd's service leaves a container its agent. */
static int leave_daemons_cgroup(struct agent *agent)
{
    auto_free char *procs = json_dup_bytes(json_object_get(agent->charter, "cgroup_procs"));
    int r = procs ? file_printf(AT_FDCWD, procs, "0") : 0;

    signal(SIGTERM, SIG_IGN);
    return r < 0 ? fail(agent->err, YARN_CANNOT_RUN, r, "cannot join %s", procs) : 0;
}

static int check_setup(struct agent *agent)
{
    auto_close int fd = open_run_directory(agent);

    return fd < 0 ? fail(agent->err, YARN_BAD_CONFIG, fd, "cannot use %s" RUN_DIRECTORY_SUFFIX,
                         agent->socket_path)
                  : 0;
}

static int launch(struct agent *agent)
{
    int status = account_find_user(agent) ?: workspace_check(agent) ?: leave_daemons_cgroup(agent);
    if (status == 0)
        return run_container(agent);

    /* Or its cards would be left out of the next container's. */
    notes_drop_unused(agent, agent->call.container);
    return status;
}

static int serve(struct agent *agent)
{
    switch (agent->call.kind) {
    case CALL_CHECK_SETUP:
        return check_setup(agent);
    case CALL_MODULE:
        return notes_take_module(agent);
    case CALL_LOCALIZE:
        return account_find_user(agent) ?: leave_daemons_cgroup(agent) ?: run_localizer(agent);
    case CALL_LAUNCH:
        return launch(agent);
    case CALL_DELETE:
        return files_delete(agent);
    case CALL_LIST:
        return account_find_user(agent) ?: files_list(agent);
    default:
        return refuse(agent->err, YARN_UNKNOWN_COMMAND, "that call is not an agent's to serve");
    }
}

static int obey(struct agent *agent)
{
    auto_free char *cfg = json_dup_bytes(json_object_get(agent->order, "cfg"));
    auto_buffer struct buffer words = {0};

    if (json_to_strings(json_object_get(agent->order, "argv"), &words) < 0)
        return refuse(agent->err, YARN_BAD_ARGUMENTS, "the order has no arguments");
    auto_free char **argv = strings_array(&words);
    int status = cfg_parse(cfg ?: "", &agent->cfg, agent->err)
                     ?: call_parse(argv, &agent->cfg, &agent->call, agent->err);
    return status ?: serve(agent);
}

int main(void)
{
    struct allot_error err = {""};
    __attribute__((cleanup(agent_done))) struct agent agent = {.err = &err};

    stream_init(&agent.channel, CHANNEL_FD, REQUEST_MAX_BYTES);
    if (getuid() != 0 || chdir("/") < 0 || !read_charter(&agent)) {
        fputs("allot-yarn-agent is started by allotd.\n", stderr);
        return EXIT_FAILURE;
    }
    umask(S_IWGRP | S_IWOTH);
    if (stream_receive(&agent.channel, &agent.order, &err) < 0)
        return EXIT_FAILURE;

    int status = obey(&agent);
    act_as(NULL);
    auto_json json_t *outcome = json_pack("{s:i, s:o, s:o*}", "status", status, "message",
                                          json_bytes(err.message), "output", json_bytes(agent.output.data));
    return stream_queue(&agent.channel, must(outcome)) < 0 || stream_flush(&agent.channel) < 0;
}
