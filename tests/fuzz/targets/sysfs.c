/* The text in /sys and /proc. An input is ENDING=CONTENT, or several with NULs between them: in a machine
 * that has every vendor's devices, each file whose path has that ending gets that content. */
#include "base/file.h"
#include "fuzz.h"
#include "nvidia/capabilities.h"
#include "plugins.h"

#include "daemon/peer.c"  // NOLINT(bugprone-suspicious-include): to read /proc's formats from elsewhere
#include "isolate/tree.c" // NOLINT(bugprone-suspicious-include): likewise

#include <libgen.h>

#define PCI "sys/bus/pci/devices/"
#define AMD PCI "0000:01:00.0"
#define INTEL PCI "0000:02:00.0"
#define ACCEL PCI "0000:03:00.0"
#define NEC PCI "0000:04:00.0"
#define XRT PCI "0000:05:00.1"
#define DFL PCI "0000:06:00.0"
#define KFD "sys/class/kfd/kfd"
#define VE "sys/class/ve/ve0"
#define REGION "sys/class/fpga_region/region0"
#define XCP "sys/devices/platform/amdgpu_xcp_0"

/* clang-format off */
static const char *const files[] = {
    "proc/devices=Character devices:\n 61 accel\n 62 ve_drv\n121 xclmgmt\n122 dfl-port\n236 nvidia-caps\n",
    "proc/sys/kernel/random/boot_id=first",
    "proc/driver/nvidia-caps/mig-minors=config 1\ngpu0/gi0/access 3\ngpu0/gi0/ci0/access 4\n",
    "proc/7/fdinfo/3=drm-pdev:\t0000:02:00.0\ndrm-engine-compute:\t5 ns\ndrm-cycles-ccs:\t0\n",
    "pci.ids=1002  AMD\n\t740f  Aldebaran\n8086  Intel\n\t\t56a0 0001  A subsystem\n\t56a0  DG2\n",
    "amd-errors=first@0000:01:00.0 umc=1",
    "dev/dri/renderD128=", "dev/dri/renderD129=", "dev/dri/renderD130=", "dev/dri/renderD131=",

    AMD "/vendor=0x1002", AMD "/device=0x740f", AMD "/product_name=", AMD "/current_compute_partition=DPX",
    AMD "/gpu_busy_percent=5", AMD "/mem_info_vram_used=1024", AMD "/mem_info_vram_total=4096",
    AMD "/power/runtime_status=active", AMD "/ras/umc_err_count=ue: 1\nce: 0\n",
    AMD "/hwmon/hwmon3/temp1_input=41000", AMD "/hwmon/hwmon3/power1_average=5000000",
    AMD "/drm/renderD128/dev=226:128", XCP "/drm/renderD129/dev=226:129",
    KFD "/dev=60:0", KFD "/proc/7/vram_5=100", KFD "/proc/7/queues/0/gpuid=5", KFD "/topology/nodes/1/gpu_id=5",
    KFD "/topology/nodes/1/properties=simd_count 4\ngfx_target_version 90010\nlocation_id 256\ndomain 0\n"
        "drm_render_minor 128\nlocal_mem_size 0\nunique_id 9\n",
    KFD "/topology/nodes/2/properties=simd_count 4\nlocation_id 257\ndrm_render_minor 129\nunique_id 9\n",
    KFD "/topology/nodes/1/mem_banks/0/properties=heap_type 1\nsize_in_bytes 68719476736\n",
    KFD "/topology/nodes/1/io_links/0/properties=type 11\nnode_to 2\nweight 15\nmin_bandwidth 5\n"
        "max_bandwidth 10\n",

    INTEL "/vendor=0x8086", INTEL "/device=0x56a0", INTEL "/drm/renderD130/dev=226:130",
    ACCEL "/vendor=0x1da3", ACCEL "/device=0x1020", ACCEL "/accel/accel0/dev=61:0",
    VE "/dev=62:0", VE "/ve_state=1", VE "/os_state=0", VE "/memory_size=48", VE "/ve_arch_class=ve1",
    VE "/serial=0a0a", "dev/ve0=", "dev/accel/accel0=",

    XRT "/drm/renderD131/dev=226:131", XRT "/rom.u.0/VBNV=xilinx_u280_gen3x16_xdma_base_1",
    XRT "/xclbinuuid=0 d8424dc4-a4a3-c413-f89e-433683f9040b", XRT "/ready=0x1", XRT "/dev_offline=0",
    XRT "/interface_uuids=69528db6eb31577a8c3668f9faa081f6", XRT "/device_bad_state=0",
    XRT "/xmc.u.0/xmc_fpga_temp=41", XRT "/xmc.u.0/xmc_power=27500000",
    XRT "/xvc_pub.u.0/xrt_user/xfpga!xvc_pub.u0.0/dev=125:0",

    DFL "/vendor=0x8086", DFL "/device=0x09c4", DFL "/subsystem_device=0x138d", "dev/dfl-port.0=",
    REGION "/dfl-port.0/dev=122:0", REGION "/dfl-port.0/id=0", REGION "/dfl-port.0/power_state=0x0",
    REGION "/dfl-port.0/afu_id=d8424dc4a4a3c413f89e433683f9040b\n", REGION "/dfl-port.0/errors/errors=0x0",
    REGION "/dfl-fme.0/errors/catfatal_errors=0x0", REGION "/dfl-fme.0/hwmon/hwmon0/temp1_input=41000",
    REGION "/dfl-fme.0/dfl-fme-region.0/fpga_region/region1/compat_id=69528db6eb31577a8c3668f9faa081f6",
};
/* clang-format on */

static const char *const links[][2] = {
    {AMD "/driver", "amdgpu"},
    {"sys/class/drm/renderD128/device", AMD},
    {"sys/class/drm/renderD129/device", XCP},
    {INTEL "/driver", "i915"},
    {"proc/7/fd/3", "dev/dri/renderD130"},
    {ACCEL "/driver", "habanalabs"},
    {ACCEL "/subsystem", "pci"},
    {"sys/class/accel/accel0/device", ACCEL},
    {VE "/device", NEC},
    {"dev/veslot0", "dev/ve0"},
    {"sys/bus/pci/drivers/xocl/0000:05:00.1", XRT},
    {REGION "/device", DFL},
};

/* With no `change`, writes every file as it first was. Otherwise changes, or restores, those that it names.
 */
static void write_files(const char *change, bool restores)
{
    size_t length = change ? strcspn(change, "=") : 0;

    for (size_t i = 0; i < ELEMENTS(files); i++) {
        const char *sign = strchr(files[i], '=');
        if (change && (length < 2 || length > (size_t)(sign - files[i]) ||
                       strncmp(sign - length, change, length + 1) != 0))
            continue;

        auto_free char *name = must(strndup(files[i], (size_t)(sign - files[i])));
        scratch_write(name, restores ? sign + 1 : change + length + 1);
    }
}

static void build_machine(void)
{
    static const char *const plugins[] = {"accel", "amd", "dfl", "intel", "nec", "xrt"};
    static bool is_built;
    if (is_built)
        return;

    write_files(nullptr, true);
    for (size_t i = 0; i < ELEMENTS(links); i++) {
        auto_free char *path = must_format("%s/%s", scratch_folder(), links[i][0]);
        auto_free char *target = must_format("%s/%s", scratch_folder(), links[i][1]);
        auto_free char *folder = must(strdup(path));

        make_directories(dirname(folder), 0700);
        int r = symlink(target, path);
        assert(r == 0);
    }
    /* Or the inputs would get nowhere. */
    for (size_t i = 0; i < ELEMENTS(plugins); i++)
        assert(plugin_exercise(plugins[i], "", "") > 0);
    is_built = true;
}

static void change_machine(const char *text, size_t size, bool restores)
{
    build_machine();
    STRINGS_FOREACH(change, &((struct buffer){(char *)text, size}))
        write_files(change, restores);
}

static void discover(const char *plugin, const char *text, size_t size)
{
    change_machine(text, size, false);
    plugin_exercise(plugin, "", "");
    change_machine(text, size, true);
}

#define DEFINE_READER(plugin)                                                                                \
    static void read_##plugin(const char *text, size_t size)                                                 \
    {                                                                                                        \
        discover(#plugin, text, size);                                                                       \
    }

DEFINE_READER(accel)
DEFINE_READER(amd)
DEFINE_READER(dfl)
DEFINE_READER(intel)
DEFINE_READER(nec)
DEFINE_READER(xrt)

static void read_capabilities(const char *text, size_t size)
{
    auto_free char *proc = must_format("%s/proc", scratch_folder());

    change_machine(text, size, false);
    struct capabilities capabilities = capabilities_read(proc);
    assert(capabilities_find(&capabilities, "gpu0/gi0/access") < CAPABILITY_MINORS);
    capabilities_mark_gpu(&capabilities, 0, (bool[CAPABILITY_MINORS]){});
    capabilities_done(&capabilities);
    change_machine(text, size, true);
}

/* The text is each of a process's files in turn. */
static void read_process(const char *text, size_t size)
{
    struct credentials credentials = {};
    auto_free char *cgroup = find_membership(text, "cpu");

    read_limits(text, &credentials);
    read_status(text, &credentials);
    free(find_directory(text, "cpu", cgroup ?: "/", "allot"));
    free(find_directory(text, "", cgroup ?: "/", "allot"));
}

const struct parser parsers[] = {
    {'c', read_accel},        {'a', read_amd},     {'d', read_dfl},
    {'i', read_intel},        {'n', read_nec},     {'x', read_xrt},
    {'v', read_capabilities}, {'p', read_process}, {},
};
