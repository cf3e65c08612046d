"""The `gpus` setting, which hands allot only some GPUs, in the words of YARN's allowed-gpu-devices."""

import pytest
from harness import eventually
from nvidia_machine import HANG, LOST, cap, uuid, without_real_gpus

pytestmark = without_real_gpus


@pytest.mark.parametrize("gpus", ["1:3,2:0", '["1:3", "2:0"]', "[1:3, 2:0]", '" 2 : 0 ,, 1:3, "'])
def test_only_listed_gpus_are_offered(nvidia, gpus):
    nvidia.install().start(gpus=gpus)
    assert nvidia.states() == {"gpu1": "free", "gpu2": "free"}


def test_auto_means_all(nvidia):
    assert len(nvidia.install().start(gpus="Auto").devices()) == 4


@pytest.mark.root
def test_the_others_stay_open_so_a_job_is_told_uuids(nvidia):
    nvidia.install().load_capabilities().add_instance(3, gi=7)
    nvidia.add_drm_nodes(0, card=1, render=128)
    nvidia.add_drm_nodes(1, card=2, render=129)
    nvidia.set_driver(HANG)
    nvidia.configure(gpus="1:3,2:0")
    nvidia.machine.start()
    eventually(nvidia.hung_calls)
    unmanaged = {
        "nvidia2",
        "card1",
        "renderD128",
        "nvidia1",
        cap("gpu1/gi7/access"),
        cap("gpu1/gi7/ci0/access"),
    }
    assert nvidia.can_open() == unmanaged

    nvidia.set_driver("ok")
    assert nvidia.can_open("--device", "gpu1") == unmanaged | {"nvidia3", "card2", "renderD129"}
    assert nvidia.variables("--device", "gpu1")["CUDA_VISIBLE_DEVICES"] == uuid(1)
    assert nvidia.variables()["CUDA_VISIBLE_DEVICES"] == ""


def test_a_pair_that_does_not_match_is_a_fault_of_its_own(nvidia):
    devices = nvidia.install().start(gpus="0:2,1:1,7:3").devices()
    assert {name: device["state"] for name, device in devices.items()} == {
        uuid(0): "free",
        "nvidia-listed-1:1": "offline",
        "nvidia-listed-7:3": "offline",
    }
    assert "has 1:1, but the GPU at that index has minor 3" in devices["nvidia-listed-1:1"]["reason"]
    assert "has 7:3, but the machine's last index is 3" in devices["nvidia-listed-7:3"]["reason"]


def test_a_lost_gpu_is_shown_only_if_it_is_listed(nvidia):
    nvidia.install().change(0, state=LOST).change(1, state=LOST).start(gpus="1:3,2:0")
    assert nvidia.states() == {"gpu1": "offline", "gpu2": "free"}


def test_a_gpu_stays_managed_when_the_loss_of_another_shifts_its_index(nvidia):
    machine = nvidia.install().start(gpus="2:0")
    del nvidia.gpus[0]
    nvidia.publish()
    eventually(lambda: nvidia.states() == {"gpu1": "free"})
    assert list(machine.devices()) == [uuid(2)]


@pytest.mark.parametrize(
    ("gpus", "complaint"),
    [
        ('" , "', "gpus is empty"),
        ("[]", "gpus is empty"),
        ("0,1", "not '0'"),
        ("0:1:2", "not '0:1:2'"),
        ("0:x", "not '0:x'"),
        ("0:-1", "not '0:-1'"),
        ("0:248", "numbers up to 247"),
        ("auto,0:0", "not 'auto'"),
        ("0:0,0:1", "index 0 twice"),
        ("0:1,1:1", "minor 1 twice"),
    ],
)
def test_a_bad_list_is_blamed_by_line(nvidia, gpus, complaint):
    said = nvidia.refusal(gpus=gpus)
    assert "config.yaml:7" in said and complaint in said
