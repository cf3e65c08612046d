"""allot cdi, against the format's own schema and the real podman."""

import json

import pytest
from container_engines import IMAGE, install_podman
from harness import ALICE, SHARED_DATA, STANDIN_MAJOR, make_node
from jsonschema import Draft7Validator
from nvidia_machine import NVIDIA_MAJOR, uuid, without_real_gpus
from referencing import Registry
from referencing.jsonschema import DRAFT7
from vendor_cdi import install_vendor_spec

pytestmark = pytest.mark.root


def entries(result):
    return {device["name"]: device["containerEdits"] for device in json.loads(result.stdout)["devices"]}


def in_container(machine, devices, script):
    flags = [f"--device=allot.io/device={device}" for device in devices]
    return machine.run("podman", "run", "--rm", "--network=host", *flags, IMAGE, "sh", "-c", script).stdout


def start_with_vendor_spec(nvidia, specs):
    nvidia.machine.daemon_env["ALLOT_CDI_PATH"] = str(specs)
    nvidia.install(minors=(2, 3)).configure()
    nvidia.add_node("nvidiactl", NVIDIA_MAJOR, 255)
    (library := nvidia.machine.dir / "libcuda.so.550").write_text("the driver")
    install_vendor_spec(specs, {uuid(0): nvidia.dev / "nvidia2", uuid(1): nvidia.dev / "nvidia3"}, library)
    return nvidia.machine.start()


@without_real_gpus
@pytest.mark.skipif(not (SHARED_DATA / "cdi").exists(), reason="needs ../shared/data/cdi")
def test_the_spec_follows_the_schema(nvidia):
    machine = start_with_vendor_spec(nvidia, nvidia.machine.dir / "cdi")
    schema, shared = (
        json.loads((SHARED_DATA / f"cdi/{name}.json").read_text()) for name in ("schema", "defs")
    )
    registry = Registry().with_resource("defs.json", DRAFT7.create_resource(shared))
    validator = Draft7Validator(schema, registry=registry)

    spec = json.loads(machine.allot("cdi").stdout)
    validator.validate(spec)
    assert [device["name"] for device in spec["devices"]] == ["gpu0", uuid(0), "gpu1", uuid(1), "all"]
    edits = spec["devices"][0]["containerEdits"]
    assert all(edits[part] for part in ("env", "deviceNodes", "mounts", "hooks"))
    del edits["mounts"][0]["hostPath"]
    assert not validator.is_valid(spec)


def test_podman_gives_a_container_its_device_and_no_other(bare):
    specs = install_podman(bare)
    machine = bare.configure().start()
    assert machine.allot("cdi", "-o", specs / "allot.json").stdout == ""
    script = f"can-open {machine.dir}/dev/*"
    assert in_container(machine, ["gpu2"], f"{script}; echo $ALLOT_DEVICES") == "gpu2\ngpu2\n"
    assert in_container(machine, ["all"], script) == "gpu0,gpu1,gpu2,gpu3\n"


@without_real_gpus
def test_two_entries_bring_the_driver_and_hide_neither_gpu(nvidia):
    specs = install_podman(nvidia.machine)
    machine = start_with_vendor_spec(nvidia, specs)
    machine.allot("cdi", "--output", specs / "allot.json")
    variables = "${CUDA_VISIBLE_DEVICES-unset} $NVIDIA_VISIBLE_DEVICES"
    script = f"can-open {nvidia.dev}/*; echo {variables}; cat /usr/lib/libcuda.so.1"
    said = in_container(machine, ["gpu0", uuid(1)], script)
    assert said == "nvidia2,nvidia3,nvidiactl\nunset void\nthe driver"


def test_it_says_what_it_leaves_out_or_cannot_do(bare):
    nodes = [make_node(bare.dir / name, STANDIN_MAJOR, minor) for minor, name in enumerate(["0a", "b+c"])]
    listed = ", ".join(map(str, [*nodes, bare.dir / "gone"]))
    bare.config.write_text(f"devices:\n  - {{plugin: static, resource: gpu, nodes: [{listed}]}}\n")
    result = bare.start().allot("cdi")
    assert list(entries(result)) == ["0a", "all"]
    assert [node["path"] for node in entries(result)["all"]["deviceNodes"]] == list(map(str, nodes))
    assert "b+c is only in 'all'" in result.stderr
    assert "gone is left out, since it is offline" in result.stderr

    assert "only an admin" in bare.refusal("cdi", user=ALICE)
    assert "is not a plain file" in bare.refusal("cdi", "-o", nodes[0])
    assert "cannot write" in bare.refusal("cdi", "-o", bare.config / "spec.json")
