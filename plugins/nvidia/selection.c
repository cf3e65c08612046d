#include "selection.h"

#include "common/report.h"

bool selection_includes(struct selection *selection, const struct settings *settings, const struct gpu *gpu,
                        unsigned index)
{
    const struct listing *listing = settings_listing_at(settings, index);
    const struct gpu_facts *facts = &gpu->facts;

    if (settings_manage_all(settings))
        return true;
    /* One that has never answered is shown with its fault, if it is in a listed place. */
    if (!facts->has_minor)
        return listing && gpu->fault[0];
    selection->has_matched[facts->minor] |= listing && listing->minor == facts->minor;
    return selection->has_matched[facts->minor];
}

static void report_mismatch(const struct listing *listing, const struct inventory *inventory,
                            struct allot_device_sink *sink)
{
    const struct gpu *gpu = &inventory->gpus[listing->index];
    auto_report struct report report = {0};
    const char *found;

    if (listing->index >= inventory->n_gpus)
        found = report_text(&report, "the machine's last index is %u", inventory->n_gpus - 1);
    else if (gpu->facts.has_minor)
        found = report_text(&report, "the GPU at that index has minor %u", gpu->facts.minor);
    else if (!gpu->fault[0])
        found = "the GPU at that index has no minor";
    else
        return;

    report.device.id = report_text(&report, "nvidia-listed-%u:%u", listing->index, listing->minor);
    report_fault(&report, "the gpus setting has %u:%u, but %s; `nvidia-smi -q` shows each GPU's minor",
                 listing->index, listing->minor, found);
    report_attribute(&report, "vendor", "nvidia");
    report_send(&report, sink);
}

void selection_report_mismatches(const struct selection *selection, const struct settings *settings,
                                 const struct inventory *inventory, struct allot_device_sink *sink)
{
    VECTOR_FOREACH(const struct listing, listing, &settings->listings)
        if (!selection->has_matched[listing->minor])
            report_mismatch(listing, inventory, sink);
}
