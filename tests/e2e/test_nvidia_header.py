"""plugins/nvidia/nvml.h against NVIDIA's own nvml.h, from their nvidia-nvml-dev wheel."""

import importlib.metadata
import platform
import re
import subprocess

import pytest
from harness import REPO

OURS = (REPO / "plugins/nvidia/nvml.h").read_text()

CONSTANTS = {
    "NVML_OK": "NVML_SUCCESS",
    "NVML_INVALID_ARGUMENT": "NVML_ERROR_INVALID_ARGUMENT",
    "NVML_NOT_SUPPORTED": "NVML_ERROR_NOT_SUPPORTED",
    "NVML_NO_PERMISSION": "NVML_ERROR_NO_PERMISSION",
    "NVML_TOO_SMALL": "NVML_ERROR_INSUFFICIENT_SIZE",
    "NVML_DRIVER_NOT_LOADED": "NVML_ERROR_DRIVER_NOT_LOADED",
    "NVML_TIMEOUT": "NVML_ERROR_TIMEOUT",
    "NVML_GPU_IS_LOST": "NVML_ERROR_GPU_IS_LOST",
    "NVML_VERSION_MISMATCH": "NVML_ERROR_LIB_RM_VERSION_MISMATCH",
    "NVML_NO_GPU_FOUND": "NVML_ERROR_GPU_NOT_FOUND",
    "NVML_PATH_BOARD": "NVML_TOPOLOGY_INTERNAL",
    "NVML_PATH_SWITCH": "NVML_TOPOLOGY_SINGLE",
    "NVML_PATH_SWITCHES": "NVML_TOPOLOGY_MULTIPLE",
    "NVML_PATH_HOST_BRIDGE": "NVML_TOPOLOGY_HOSTBRIDGE",
    "NVML_PATH_NODE": "NVML_TOPOLOGY_NODE",
    "NVML_PATH_SYSTEM": "NVML_TOPOLOGY_SYSTEM",
    "NVML_RECOVER_BY_RESET": "NVML_GPU_RECOVERY_ACTION_GPU_RESET",
    "NVML_RECOVER_BY_REBOOT": "NVML_GPU_RECOVERY_ACTION_NODE_REBOOT",
    "NVML_RECOVER_BY_DRAINING_PEERS": "NVML_GPU_RECOVERY_ACTION_DRAIN_P2P",
    "NVML_RECOVER_BY_DRAIN_AND_RESET": "NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET",
    "NVML_UUID_SIZE": "NVML_DEVICE_UUID_V2_BUFFER_SIZE",
    "NVML_NAME_SIZE": "NVML_DEVICE_NAME_V2_BUFFER_SIZE",
    "NVML_MIG_ENABLED": "NVML_DEVICE_MIG_ENABLE",
    "NVML_LINK_UP": "NVML_FEATURE_ENABLED",
    "NVML_LINK_TO_SWITCH": "NVML_NVLINK_DEVICE_TYPE_SWITCH",
    "NVML_SCOPE_NODE": "NVML_AFFINITY_SCOPE_NODE",
    "NVML_SENSOR_DIE": "NVML_TEMPERATURE_GPU",
    "NVML_FIELD_SWITCH_LINKS": "NVML_FI_DEV_NVSWITCH_CONNECTED_LINK_COUNT",
    "NVML_FIELD_RECOVERY_ACTION": "NVML_FI_DEV_GET_GPU_RECOVERY_ACTION",
    "NVML_EVENT_DOUBLE_BIT_ECC": "nvmlEventTypeDoubleBitEccError",
    "NVML_EVENT_XID": "nvmlEventTypeXidCriticalError",
    "NVML_UNKNOWN_BYTES": "(unsigned long long)NVML_VALUE_NOT_AVAILABLE",
    "NVML_MEMORY_V2": "nvmlMemory_v2",
}

# Their tag for each of ours, and their members in the order of ours.
STRUCTURES = {
    "nvml_pci": ("nvmlPciInfo_st", "busIdLegacy domain bus device pciDeviceId pciSubSystemId busId"),
    "nvml_memory": ("nvmlMemory_st", "total free used"),
    "nvml_memory_v2": ("nvmlMemory_v2_st", "version total reserved free used"),
    "nvml_utilization": ("nvmlUtilization_st", "gpu memory"),
    "nvml_process": ("nvmlProcessInfo_v2_st", "pid usedGpuMemory gpuInstanceId computeInstanceId"),
    "nvml_event": ("nvmlEventData_st", "device eventType eventData gpuInstanceId computeInstanceId"),
    "nvml_field": (
        "nvmlFieldValue_st",
        "fieldId scopeId timestamp latencyUsec valueType nvmlReturn value.uiVal",
    ),
}

PRELUDE = """
#include <stddef.h>
#include <nvml.h>
#define nvml_device nvmlDevice_st
#define nvml_event_set nvmlEventSet_st
#include "ours.h"
#define SAME_TYPE(a, b) __builtin_types_compatible_p(__typeof__(a), __typeof__(b))
#define MEMBER(tag, name) ((struct tag *)0)->name
_Static_assert(SAME_TYPE(*MEMBER(nvml, error_string), nvmlErrorString), "nvmlErrorString");
"""

# Expanded when our tags have been made to mean theirs, so that pointers to them compare.
CALLS = """
#define CHECK(member, symbol, ...) _Static_assert(SAME_TYPE(nvml_status(__VA_ARGS__), symbol), #symbol);
NVML_CALLS(CHECK)
"""


def claims_about(header):
    """Pairs of a name and a condition. Whatever is declared and has no counterpart above is a KeyError."""
    for name in re.findall(r"^(?:#define|   ) (NVML_\w+) ", header, re.MULTILINE):
        yield name, f"(long long){name} == (long long){CONSTANTS[name]}"
    for ours, body in re.findall(r"^struct (nvml_\w+) \{(.*?)\}", header, re.MULTILINE | re.DOTALL):
        theirs, members = STRUCTURES[ours]
        yield ours, f"sizeof(struct {ours}) == sizeof(struct {theirs})"
        for our, their in zip(re.findall(r"(\w+)(?:\[\d+\])?;", body), members.split(), strict=True):
            yield f"{ours}.{our}", f"offsetof(struct {ours}, {our}) == offsetof(struct {theirs}, {their})"
            yield f"{ours}.{our}", f"SAME_TYPE(MEMBER({ours}, {our}), MEMBER({theirs}, {their}))"


@pytest.fixture
def disagreements(tmp_path):
    """Gives what the compiler holds against a version of our header."""
    if platform.machine() not in ("x86_64", "aarch64"):
        pytest.skip("NVIDIA has no wheel for this processor")
    [theirs] = (path for path in importlib.metadata.files("nvidia-nvml-dev") if path.name == "nvml.h")

    def compile_with(header):
        source = PRELUDE
        source += "".join(f'_Static_assert({claim}, "{name}");\n' for name, claim in claims_about(header))
        source += "".join(f"#define {ours} {tag}\n" for ours, (tag, _) in STRUCTURES.items()) + CALLS
        (tmp_path / "ours.h").write_text(header)
        (tmp_path / "check.c").write_text(source)
        includes = (f"-I{theirs.locate().parent}", f"-I{REPO}/include")
        command = ["cc", "-fsyntax-only", "-Wno-deprecated-declarations", *includes, tmp_path / "check.c"]
        result = subprocess.run(command, capture_output=True, text=True)
        return result.stderr if result.returncode else None

    return compile_with


def test_every_declaration_matches(disagreements):
    assert {name for name, _ in claims_about(OURS)} >= CONSTANTS.keys() | STRUCTURES.keys()
    assert disagreements(OURS) is None


@pytest.mark.parametrize(
    ("right", "wrong", "blamed"),
    [
        ("NVML_TIMEOUT = 10", "NVML_TIMEOUT = 11", "NVML_TIMEOUT"),
        ("unsigned pid;", "unsigned long pid;", "nvml_process.pid"),
        ("char address[32]", "char address[16]", "nvml_pci"),
        ("unsigned *ret_minor", "unsigned long *ret_minor", "nvmlDeviceGetMinorNumber"),
        ("struct nvml_memory_v2 *)", "struct nvml_memory *)", "nvmlDeviceGetMemoryInfo_v2"),
    ],
)
def test_a_wrong_declaration_would_be_caught(disagreements, right, wrong, blamed):
    assert re.search(f"error: .*{blamed}", disagreements(OURS.replace(right, wrong)))
