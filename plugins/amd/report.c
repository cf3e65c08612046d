/* Joins KFD's view of each GPU to what sysfs says of its card, and reports it. */
#include "amd.h"
#include "kfd.h"
#include "users.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "common/pci.h"
#include "common/sysfs.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>

#define UUID_FORMAT "GPU-%016" PRIx64

struct survey {
    struct amd *amd;
    struct allot_device_sink *sink;
    struct kfd_gpu *gpus;
    size_t n_gpus;
    char **ids;           /* for each GPU; NULL unless it was reported */
    unsigned n_visible;   /* so far, that ROCm would number */
    unsigned n_unmanaged; /* of those */
};

/* What the partitions of a card have in common, read once. */
struct card {
    const char *path;
    char *model;
    char *partition; /* NULL for a whole card */
    struct buffer failure;
    struct report sensors;
};

/* Only an APU has a northbridge, whose voltage this is. The MI300A lacks it, and rightly counts as a card. */
static bool is_integrated(const char *path)
{
    auto_buffer struct buffer monitors = {0};

    sysfs_list(&monitors, "hwmon+([0-9])", "%s/hwmon", path);
    auto_free char *sensor = must_format("%s/hwmon/%s/in1_input", path, buffer_text(&monitors));
    return access(sensor, F_OK) == 0;
}

bool amd_offers(const struct amd *amd, const char *path)
{
    return amd->offers_integrated || !is_integrated(path);
}

static char *read_partition(const char *path, size_t n_parts)
{
    auto_free char *mode = sysfs_text("%s/current_compute_partition", path);

    if (!mode || fnmatch("[!S]PX", mode, 0) != 0)
        return n_parts > 1 ? must(strdup("unknown")) : NULL;
    for (char *letter = mode; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return take_pointer(&mode);
}

static void card_read(struct amd *amd, struct card *card, size_t n_parts)
{
    uint64_t value;

    card->model = sysfs_text("%s/product_name", card->path);
    if (!card->model || !card->model[0]) {
        free(card->model);
        card->model = pci_model(card->path, amd->pci_ids);
    }
    card->partition = read_partition(card->path, n_parts);
    if (pci_is_asleep(card->path))
        return;

    error_counts_check(&amd->errors, card->path, &card->failure);
    pci_report_sensors(&card->sensors, card->path);
    /* The whole card's use says nothing of one partition's. */
    if (!card->partition && sysfs_number(&value, "%s/gpu_busy_percent", card->path))
        report_reading(&card->sensors, "utilization", (double)value);
    if (!card->partition && sysfs_number(&value, "%s/mem_info_vram_used", card->path))
        report_reading(&card->sensors, "memory_used", (double)(value >> 20));
}

static void card_done(struct card *card)
{
    free(card->model);
    free(card->partition);
    buffer_clear(&card->failure);
    report_done(&card->sensors);
}

static void identify(const struct survey *survey, const struct kfd_gpu *gpu, const struct card *card,
                     struct report *report)
{
    bool names_card = gpu->unique_id != 0, names_gpu = names_card;

    for (const struct kfd_gpu *other = survey->gpus; other < survey->gpus + survey->n_gpus; other++)
        if (other != gpu && other->unique_id == gpu->unique_id) {
            names_gpu = false;
            names_card &= strcmp(other->card_path, card->path) == 0;
        }

    const char *id = names_card ? report_text(report, UUID_FORMAT, gpu->unique_id)
                                : report_text(report, "amd-%s", basename(card->path));
    report->device.id = card->partition ? report_text(report, "%s-p%u", id, gpu->part) : id;
    /* ROCm takes a UUID that fits several GPUs as the end of the list. */
    if (names_gpu)
        report_attribute(report, "uuid", UUID_FORMAT, gpu->unique_id);
}

static void describe(const struct kfd_gpu *gpu, const struct card *card, struct report *report)
{
    unsigned gfx = (unsigned)gpu->gfx_version;
    uint64_t bytes = gpu->memory_bytes;

    report_attribute(report, "vendor", "amd");
    report_attribute(report, "model", "%s", card->model);
    report_attribute(report, "partition", "%s", card->partition ?: "");
    report_attribute(report, "integrated", "%s", is_integrated(card->path) ? "yes" : "no");
    if (gfx > 0)
        report_attribute(report, "architecture", "gfx%u%x%x", gfx / 10000, gfx / 100 % 100, gfx % 100);
    if (bytes > 0 || (!card->partition && sysfs_number(&bytes, "%s/mem_info_vram_total", card->path)))
        report_attribute(report, "memory", "%" PRIu64, bytes >> 20);
    VECTOR_FOREACH(const struct allot_reading, reading, &card->sensors.readings)
        report_reading(report, reading->name, reading->value);
}

static void add_nodes(struct survey *survey, const struct kfd_gpu *gpu, struct report *report)
{
    const struct roots *roots = &survey->amd->roots;
    struct allot_node kfd = {report_text(report, "%s/kfd", roots->dev)};

    if (!gpu->drm_path)
        report_fault(report, "it has no render node");
    if (!gpu->drm_path || !report_gpu_nodes(report, gpu->drm_path, roots->dev))
        return;
    if (sysfs_node(&kfd, "%s/class/kfd/kfd", roots->sys))
        report_shared_node(report, kfd);
    else
        report_fault(report, "cannot read %s/class/kfd/kfd/dev", roots->sys);

    report->device.name = report_text(report, "amd%u", survey->n_visible);
    report_attribute(report, "index", "%u", survey->n_visible++);
    if (survey->n_unmanaged > 0)
        report_attribute(report, "unmanaged_before", "%u", survey->n_unmanaged);
}

static void report_card(struct survey *survey, size_t first, size_t n_parts)
{
    __attribute__((cleanup(card_done))) struct card card = {survey->gpus[first].card_path};

    if (!amd_offers(survey->amd, card.path)) {
        survey->n_visible += survey->gpus[first].drm_path != NULL;
        survey->n_unmanaged += survey->gpus[first].drm_path != NULL;
        return;
    }

    card_read(survey->amd, &card, n_parts);
    for (size_t i = first; i < first + n_parts; i++) {
        auto_report struct report report = {
            .device = {.sysfs_path = card.path, .failure = card.failure.data}};

        identify(survey, &survey->gpus[i], &card, &report);
        describe(&survey->gpus[i], &card, &report);
        add_nodes(survey, &survey->gpus[i], &report);
        users_report(survey->amd->roots.sys, &survey->gpus[i], &report);
        report_send(&report, survey->sink);
        survey->ids[i] = must(strdup(report.device.id));
    }
}

static void report_links(const struct survey *survey, size_t from)
{
    const struct kfd_gpu *gpu = &survey->gpus[from];
    auto_buffer struct buffer links = {0};

    kfd_read_links(gpu, &links);
    for (size_t to = from + 1; to < survey->n_gpus; to++) {
        unsigned score = strcmp(gpu->card_path, survey->gpus[to].card_path) == 0 ? ALLOT_LINK_BOARD : 0;

        VECTOR_FOREACH(const struct kfd_link, link, &links)
            if (link->to_node == survey->gpus[to].node)
                score += link->count * ALLOT_LINK_DIRECT;
        if (score > 0 && survey->ids[to])
            survey->sink->link(survey->sink, survey->ids[from], survey->ids[to], score);
    }
}

/* A card that is too old for KFD, or is still starting. Without nodes it is forgotten once it has its real
 * id.
 */
static void report_if_unlisted(const struct survey *survey, const char *path)
{
    auto_report struct report report = {.device.sysfs_path = path};

    for (size_t i = 0; i < survey->n_gpus; i++)
        if (strcmp(survey->gpus[i].card_path, path) == 0)
            return;
    report.device.id = report_text(&report, "amd-%s", basename(path));
    report_attribute(&report, "vendor", "amd");
    report_fault(&report, "the compute driver (KFD) does not list it");
    report_send(&report, survey->sink);
}

int amd_report_all(struct amd *amd, struct allot_device_sink *sink, struct allot_error *err)
{
    __attribute__((cleanup(kfd_gpus_done))) struct buffer gpus = {0};
    auto_buffer struct buffer cards = {0};
    bool has_any = false;

    pci_list_bound(&cards, amd->roots.sys, "amdgpu");
    kfd_read_gpus(amd->roots.sys, &gpus);

    struct survey survey = {amd, sink, (void *)gpus.data, gpus.size / sizeof *survey.gpus};
    auto_free char **ids = survey.ids = must_calloc(survey.n_gpus + 1, sizeof *ids);
    for (size_t first = 0, end; first < survey.n_gpus; first = end) {
        for (end = first + 1; end < survey.n_gpus && survey.gpus[end].part > 0;)
            end++;
        report_card(&survey, first, end - first);
    }
    for (size_t i = 0; i < survey.n_gpus; i++)
        if (ids[i]) {
            report_links(&survey, i);
            free(ids[i]);
            has_any = true;
        }
    STRINGS_FOREACH(path, &cards)
        if (amd_offers(amd, path)) {
            report_if_unlisted(&survey, path);
            has_any = true;
        }

    if (has_any)
        return 0;
    return amd->host->fail(err, ENODEV, "%s",
                           cards.size > 0 ? "the only AMD GPU is integrated; set 'integrated: true'"
                                          : "no GPU has the amdgpu driver");
}
