#include "settings.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/trim.h"
#include "base/units.h"

#define MAX_TIMEOUT_SECONDS 3600
#define BLANKS " \t\r\n"

const char *const settings_names[] = {"gpus",          "fence-xids",  "ignore-xids",
                                      "probe-timeout", ROOT_SETTINGS, NULL};

/* Those after which NVIDIA's catalogue has the GPU reset or the machine restarted, but for 109, which a job
 * can cause. The rest are a job's own faults, or notices; if one does harm, the driver's recovery action says
 * so. */
static const unsigned fatal_xids[] = {46,  48,  62,  64,  74,  79,  95,  110,
                                      119, 120, 136, 140, 143, 155, 156, 158};

/* A list in the config, or text with commas. Blank items are skipped, as in YARN. */
static void read_items(const struct allot_host *host, const char *name, struct buffer *items)
{
    for (const char *const *value = host->option(host, name); value && *value; value++) {
        auto_free char *copy = must(strdup(*value));

        for (char *rest = copy, *item; (item = strsep(&rest, ",\n"));)
            if (*trim(item, BLANKS))
                strings_add(items, trim(item, BLANKS));
    }
}

static bool parse_below(const char *text, unsigned limit, unsigned *ret_number)
{
    struct allot_error ignored;
    uint64_t number;

    if (parse_count(text, &number, &ignored) < 0 || number >= limit)
        return false;
    *ret_number = (unsigned)number;
    return true;
}

static bool parse_listing(const char *text, struct listing *ret_listing)
{
    auto_free char *index = must(strdup(text));
    char *minor = index;

    strsep(&minor, ":");
    return minor && parse_below(trim(index, BLANKS), NVIDIA_GPU_MINORS, &ret_listing->index) &&
           parse_below(trim(minor, BLANKS), NVIDIA_GPU_MINORS, &ret_listing->minor);
}

static int read_gpus(const struct allot_host *host, struct settings *settings, struct allot_error *err)
{
    auto_buffer struct buffer items = {0};

    read_items(host, "gpus", &items);
    if (!host->option(host, "gpus") ||
        (strings_count(&items) == 1 && strcasecmp(buffer_text(&items), "auto") == 0))
        return 0;
    if (items.size == 0)
        return host->reject_option(host, "gpus", err, "gpus is empty; give auto, or pairs such as 0:0,1:1");

    STRINGS_FOREACH(item, &items) {
        struct listing listing;

        if (!parse_listing(item, &listing))
            return host->reject_option(host, "gpus", err,
                                       "gpus takes INDEX:MINOR pairs, with numbers up to %d, not '%s'",
                                       NVIDIA_GPU_MINORS - 1, item);
        if (settings_listing_at(settings, listing.index))
            return host->reject_option(host, "gpus", err, "gpus has index %u twice", listing.index);
        if (settings_listing_of(settings, listing.minor))
            return host->reject_option(host, "gpus", err, "gpus has minor %u twice", listing.minor);
        buffer_append(&settings->listings, &listing, sizeof listing);
    }
    return 0;
}

static int read_xids(const struct allot_host *host, const char *name, bool is_listed[XIDS],
                     struct allot_error *err)
{
    auto_buffer struct buffer items = {0};

    read_items(host, name, &items);
    STRINGS_FOREACH(item, &items) {
        unsigned xid;

        if (!parse_below(item, XIDS, &xid))
            return host->reject_option(host, name, err, "%s takes numbers up to %d, not '%s'", name, XIDS - 1,
                                       item);
        is_listed[xid] = true;
    }
    return 0;
}

static int read_fatal_xids(const struct allot_host *host, bool is_fatal[XIDS], struct allot_error *err)
{
    bool is_ignored[XIDS] = {0};

    int r = read_xids(host, "fence-xids", is_fatal, err);
    if (r == 0)
        r = read_xids(host, "ignore-xids", is_ignored, err);
    if (r < 0)
        return r;

    for (unsigned xid = 0; xid < XIDS; xid++)
        if (is_fatal[xid] && is_ignored[xid])
            return host->reject_option(host, "ignore-xids", err, "%u is in both fence-xids and ignore-xids",
                                       xid);
    for (size_t i = 0; i < ELEMENTS(fatal_xids); i++)
        is_fatal[fatal_xids[i]] = !is_ignored[fatal_xids[i]];
    return 0;
}

static int read_probe_timeout(const struct allot_host *host, uint64_t *ret_usec, struct allot_error *err)
{
    /* A check can wait twice, for GPUs and for pairs. That is still inside the daemon's deadline for the
     * whole check, which would cost every GPU. */
    const char *text = "20";
    int r = setting_text(host, "probe-timeout", text, &text, err);
    if (r < 0)
        return r;

    if (parse_duration(text, ret_usec, err) < 0 || *ret_usec == 0 ||
        *ret_usec > MAX_TIMEOUT_SECONDS * USEC_PER_SEC)
        return host->reject_option(host, "probe-timeout", err,
                                   "probe-timeout takes a duration above 0 and up to 1h, not '%s'", text);
    return 0;
}

int settings_read(const struct allot_host *host, struct settings *settings, struct allot_error *err)
{
    int r = roots_read(host, &settings->roots, err);
    if (r == 0)
        r = read_gpus(host, settings, err);
    if (r == 0)
        r = read_fatal_xids(host, settings->is_fatal_xid, err);
    return r < 0 ? r : read_probe_timeout(host, &settings->probe_timeout_usec, err);
}

void settings_done(struct settings *settings)
{
    roots_done(&settings->roots);
    buffer_clear(&settings->listings);
}

const struct listing *settings_listing_at(const struct settings *settings, unsigned index)
{
    VECTOR_FOREACH(const struct listing, listing, &settings->listings)
        if (listing->index == index)
            return listing;
    return NULL;
}

const struct listing *settings_listing_of(const struct settings *settings, unsigned minor)
{
    VECTOR_FOREACH(const struct listing, listing, &settings->listings)
        if (listing->minor == minor)
            return listing;
    return NULL;
}
