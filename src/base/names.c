/* No call of glibc's can be given a deadline or be cancelled safely, so each is made in a thread that can be
 * abandoned. */
#include "base/names.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/thread.h"

#include <grp.h>
#include <inttypes.h>
#include <pthread.h>
#include <pwd.h>
#include <stdatomic.h>

#define PATIENCE_USEC (10 * USEC_PER_SEC)
#define DISPLAY_PATIENCE_USEC (2 * USEC_PER_SEC)
#define DISPLAY_REST_USEC (60 * USEC_PER_SEC)

static constexpr size_t ENTRY_FIRST_BYTES = 16 << 10;
static constexpr size_t ENTRY_MAX_BYTES = 64 << 20;

struct lookup {
    char *name; /* or null, to go by the id */
    uint32_t id;
    bool is_group;
    struct named_account found;
    atomic_bool one_has_left; /* of the asker and the thread; the last to leave frees this */
};

void named_account_done(struct named_account *account)
{
    free(take_pointer(&account->name));
    buffer_clear(&account->members);
}

static void leave(struct lookup *lookup)
{
    if (!atomic_exchange(&lookup->one_has_left, true))
        return;
    named_account_done(&lookup->found);
    free(lookup->name);
    free(lookup);
}

static int ask_for_user(struct lookup *lookup, char *space, size_t size)
{
    struct passwd entry, *user = nullptr;
    int error = lookup->name ? getpwnam_r(lookup->name, &entry, space, size, &user)
                             : getpwuid_r(lookup->id, &entry, space, size, &user);

    if (user)
        lookup->found = (struct named_account){user->pw_uid, user->pw_gid, must(strdup(user->pw_name))};
    return error;
}

static int ask_for_group(struct lookup *lookup, char *space, size_t size)
{
    struct group entry, *group = nullptr;
    int error = lookup->name ? getgrnam_r(lookup->name, &entry, space, size, &group)
                             : getgrgid_r(lookup->id, &entry, space, size, &group);
    if (!group)
        return error;

    lookup->found = (struct named_account){group->gr_gid, .name = must(strdup(group->gr_name))};
    for (char *const *member = group->gr_mem; member && *member; member++)
        strings_add(&lookup->found.members, *member);
    return 0;
}

static void *ask(void *userdata)
{
    struct lookup *lookup = userdata;

    for (size_t size = ENTRY_FIRST_BYTES; size <= ENTRY_MAX_BYTES; size *= 4) {
        auto_free char *space = must(malloc(size));

        if ((lookup->is_group ? ask_for_group : ask_for_user)(lookup, space, size) != ERANGE)
            break;
    }
    leave(lookup);
    return nullptr;
}

static int look_up(const char *name, uint32_t id, bool is_group, uint64_t patience_usec,
                   struct named_account *ret_account, struct allot_error *err)
{
    const char *kind = is_group ? "group" : "user";
    auto_free char *subject =
        name ? must_format("%s '%s'", kind, name) : must_format("%s %" PRIu32, kind, id);
    struct lookup *lookup = must_calloc(1, sizeof *lookup);
    pthread_t thread;
    int r = 0;

    *lookup = (struct lookup){name ? must(strdup(name)) : nullptr, id, is_group};
    /* At its limit of processes a program still gets its answer, though with no deadline. */
    if (pthread_create(&thread, nullptr, ask, lookup) != 0)
        ask(lookup);
    else if (!thread_ends_within(thread, patience_usec)) {
        pthread_detach(thread);
        r = error_say(err, ETIMEDOUT, "the name service did not answer for %s within %" PRIu64 "s", subject,
                      patience_usec / USEC_PER_SEC);
    }

    if (r == 0 && !lookup->found.name)
        r = error_say(err, ENOENT, "there is no %s", subject);
    if (r == 0) {
        *ret_account = lookup->found;
        lookup->found = (struct named_account){};
    }
    leave(lookup); // NOLINT(clang-analyzer-unix.Malloc)
    return r;
}

int names_find(const char *name, bool is_group, struct named_account *ret_account, struct allot_error *err)
{
    return look_up(name, 0, is_group, PATIENCE_USEC, ret_account, err);
}

int names_find_id(uint32_t id, bool is_group, struct named_account *ret_account, struct allot_error *err)
{
    return look_up(nullptr, id, is_group, PATIENCE_USEC, ret_account, err);
}

bool names_describe(uint32_t id, bool is_group, char **ret_text)
{
    /* A listing waits once, not once for each user. */
    static uint64_t rest_until_usec;
    auto_account struct named_account account = {};
    struct allot_error unused;

    bool is_resting = steady_usec() < rest_until_usec;
    if (!is_resting &&
        look_up(nullptr, id, is_group, DISPLAY_PATIENCE_USEC, &account, &unused) == -ETIMEDOUT) {
        rest_until_usec = steady_usec() + DISPLAY_REST_USEC;
        is_resting = true;
    }
    *ret_text = take_pointer(&account.name) ?: must_format("%" PRIu32, id);
    return !is_resting;
}
