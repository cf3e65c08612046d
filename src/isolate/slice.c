#include "isolate/slice.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "isolate/tree.h"

#include <systemd/sd-daemon.h>
#include <systemd/sd-login.h>

char *slice_of_logins(void)
{
    struct tree tree = TREE_INIT;
    struct allot_error unused;
    char *slice = NULL;

    /* In a container, systemd's root need not be the hierarchy's. It keeps itself just below that root. */
    if (sd_booted() > 0 && tree_locate(&tree, 1, "", &unused) == 0) {
        const char *path = tree.paths[HIERARCHY_UNIFIED], *own_scope = strstr(path, "/init.scope/");

        slice = own_scope ? must_format("%.*s/user.slice", (int)(own_scope - path), path) : NULL;
    }
    tree_close(&tree);
    return slice;
}

bool slice_contains(const char *slice, const char *cgroup)
{
    return cgroup && strncmp(cgroup, slice, strlen(slice)) == 0 && cgroup[strlen(slice)] == '/';
}

/* A session that has been logged out of stays, closing, for as long as it has a process such as tmux. */
static bool is_at_console(const char *session)
{
    auto_free char *seat = NULL, *state = NULL;

    return sd_session_get_seat(session, &seat) >= 0 && sd_session_is_remote(session) == 0 &&
           sd_session_get_state(session, &state) >= 0 && strcmp(state, "closing") != 0;
}

void slice_list_console_users(struct buffer *uids)
{
    auto_free char **sessions = NULL;

    for (int i = 0, count = sd_get_sessions(&sessions); i < count; i++) {
        auto_free char *session = sessions[i];
        uid_t uid;

        if (is_at_console(session) && sd_session_get_uid(session, &uid) >= 0)
            buffer_append(uids, &(uint32_t){uid}, sizeof(uint32_t));
    }
}
