#include "agent/workspace.h"

#include "agent/paths.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#define PRIVATE_FOLDER "nmPrivate/"
#define FOLDER_MODE 0750
#define COPY_STEP_BYTES ((size_t)1 << 24)

static int check_roots(struct agent *agent, const struct buffer *named, const struct buffer *roots)
{
    STRINGS_FOREACH(path, named) {
        auto_place struct place place = {0};

        if (!place_find(roots, path, &place) || *place.below)
            return refuse_path(agent, path);
    }
    return named->size > 0 ? 0 : refuse_path(agent, "");
}

static char *application_folder(const struct call *call)
{
    return must_format("usercache/%s/appcache/%s", call->user, call->application);
}

int workspace_check(struct agent *agent)
{
    const struct call *call = &agent->call;
    const char *private_files[] = {call->script, call->tokens, call->keystore, call->truststore,
                                   call->pid_file};

    for (size_t i = 0; i < ELEMENTS(private_files); i++) {
        auto_place struct place place = {0};

        if (private_files[i] && (!place_find(&agent->local_dirs, private_files[i], &place) ||
                                 strncmp(place.below, PRIVATE_FOLDER, strlen(PRIVATE_FOLDER)) != 0))
            return refuse_path(agent, private_files[i]);
    }

    auto_place struct place work = {0};
    auto_free char *application = application_folder(call);
    auto_free char *expected = must_format("%s/%s", application, call->container);
    if (call->work_dir &&
        (!place_find(&agent->local_dirs, call->work_dir, &work) || strcmp(work.below, expected) != 0))
        return refuse_path(agent, call->work_dir);
    return check_roots(agent, &call->local_dirs, &agent->local_dirs)
               ?: check_roots(agent, &call->log_dirs, &agent->log_dirs);
}

/* The NodeManager makes the folder and opens it, and root only gives away what the NodeManager owns. With its
 * group and the setgid bit, the NodeManager can read whatever the user makes inside. */
static int open_users_folder(const struct agent *agent, const char *root, const char *parent,
                             const char *name)
{
    auto_close int root_fd = open_root(agent, root), parent_fd = open_below(root_fd, parent, 0755);
    struct stat status;

    if (parent_fd < 0)
        return parent_fd;
    if (mkdirat(parent_fd, name, FOLDER_MODE) < 0 && errno != EEXIST)
        return -errno;
    auto_close int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;

    if (status.st_uid == agent->manager.uid) {
        act_as(NULL);
        /* The owner last, so that an agent which sees it changed finds the rest done. */
        if (fchmod(fd, S_ISGID | FOLDER_MODE) < 0 || fchown(fd, agent->user.uid, agent->manager.gid) < 0)
            return -errno;
    } else if (status.st_uid != agent->user.uid) {
        return -EPERM;
    }
    act_as(&agent->user);
    return take_fd(&fd);
}

/* `inner` may be empty. Leaves the process acting as the user if it succeeds. */
static int open_local_folder(const struct agent *agent, const char *root, const char *inner)
{
    auto_close int user_fd = open_users_folder(agent, root, "usercache", agent->call.user);
    auto_free char *path = must_format("appcache/%s/%s", agent->call.application, inner);

    return open_below(user_fd, path, FOLDER_MODE);
}

static int open_log_folder(const struct agent *agent, const char *root, const char *inner)
{
    auto_close int application_fd = open_users_folder(agent, root, "", agent->call.application);

    return open_below(application_fd, inner, FOLDER_MODE);
}

/* A disk may have failed, so one is enough. Gives the first that works. */
static int make_on_each(struct agent *agent, bool for_logs, const char *inner, int failure,
                        const char **ret_root)
{
    *ret_root = NULL;
    STRINGS_FOREACH(path, for_logs ? &agent->call.log_dirs : &agent->call.local_dirs) {
        auto_place struct place place = {0};

        place_find(for_logs ? &agent->log_dirs : &agent->local_dirs, path, &place);
        auto_close int fd = (for_logs ? open_log_folder : open_local_folder)(agent, place.root, inner);
        if (fd < 0)
            error_format(agent->err, -fd, "cannot make the folders of %s in %s", agent->call.run_as, path);
        else if (!*ret_root)
            *ret_root = place.root;
    }
    return *ret_root ? 0 : failure;
}

/* Read as the NodeManager, and written as the user. */
static int copy_in(struct agent *agent, const char *source, int dir_fd, const char *name, mode_t mode,
                   int failure)
{
    if (!source)
        return 0;

    act_as(&agent->manager);
    auto_close int from = open(source, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (from < 0)
        return fail(agent->err, failure, errno, "cannot read %s", source);

    act_as(&agent->user);
    unlinkat(dir_fd, name, 0);
    auto_close int to = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    ssize_t copied = to < 0 ? -1 : 1;
    while (copied > 0)
        copied = sendfile(to, from, NULL, COPY_STEP_BYTES);
    return copied < 0 ? fail(agent->err, failure, errno, "cannot copy %s", source) : 0;
}

int workspace_prepare_localizer(struct agent *agent, char **ret_directory)
{
    const struct call *call = &agent->call;
    const char *root;

    int status = make_on_each(agent, true, "", YARN_CANNOT_SET_UP_USER, &root)
                     ?: make_on_each(agent, false, "", YARN_CANNOT_SET_UP_USER, &root);
    if (status != 0)
        return status;

    auto_close int fd = open_local_folder(agent, root, "");
    auto_free char *application = application_folder(call);
    *ret_directory = must_format("%s/%s", root, application);
    return copy_in(agent, call->tokens, fd, basename(call->tokens), 0600, YARN_NO_TOKENS);
}

int workspace_prepare_container(struct agent *agent, char **ret_directory)
{
    const struct call *call = &agent->call;
    auto_place struct place work = {0};
    const char *unused;

    int status = make_on_each(agent, false, call->container, YARN_NO_WORK_DIRECTORY, &unused)
                     ?: make_on_each(agent, true, call->container, YARN_NO_LOG_DIRECTORY, &unused);
    if (status != 0)
        return status;

    place_find(&agent->local_dirs, call->work_dir, &work);
    auto_close int fd = open_local_folder(agent, work.root, call->container),
                   tmp_fd = open_below(fd, "tmp", FOLDER_MODE);
    if (tmp_fd < 0)
        return fail(agent->err, fd < 0 ? YARN_NO_WORK_DIRECTORY : YARN_NO_TMP_DIRECTORY, tmp_fd,
                    "cannot make %s/tmp", call->work_dir);

    *ret_directory = must_format("%s/%s", work.root, work.below);
    const struct {
        const char *source, *name;
        mode_t mode;
        int failure;
    } files[] = {{call->script, WORKSPACE_SCRIPT, 0700, YARN_NO_SCRIPT},
                 {call->tokens, "container_tokens", 0600, YARN_NO_TOKENS},
                 {call->keystore, "yarn_provided.keystore", 0600, YARN_NO_KEYSTORE},
                 {call->truststore, "yarn_provided.truststore", 0600, YARN_NO_TRUSTSTORE}};
    for (size_t i = 0; status == 0 && i < ELEMENTS(files); i++)
        status = copy_in(agent, files[i].source, fd, files[i].name, files[i].mode, files[i].failure);
    return status;
}

bool workspace_is_abandoned(const struct agent *agent)
{
    struct stat status;

    act_as(&agent->manager);
    bool is_gone = lstat(agent->call.script, &status) < 0 && errno == ENOENT;
    act_as(NULL);
    return is_gone;
}

int workspace_report(const struct agent *agent, const char *suffix, int number)
{
    auto_free char *path = must_format("%s%s", agent->call.pid_file, suffix),
                   *draft = must_format("%s.tmp", path);

    act_as(&agent->manager);
    auto_close int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    int r = fd < 0 || dprintf(fd, "%d", number) < 0 || rename(draft, path) < 0 ? -errno : 0;
    act_as(NULL);
    return r;
}
