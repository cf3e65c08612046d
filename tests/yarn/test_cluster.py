"""Real YARN with no allot in it: what the other cluster tests and the benchmark take for granted."""

import shutil
from pathlib import Path

import pytest
from cluster import NODE_MANAGER_UID, Cluster, Hadoop
from conftest import open_folder
from harness import is_alive, note_pid, until_exists
from releases import VERSIONS

pytestmark = pytest.mark.root
GPU = "yarn.io/gpu"


@pytest.fixture(scope="module", params=VERSIONS)
def hadoop(request):
    folder = open_folder(0o755)
    try:
        yield Hadoop(request.param, folder)
    finally:
        shutil.rmtree(folder)


@pytest.fixture(scope="module")
def cluster(hadoop):
    cluster = Cluster(hadoop, open_folder(0o777), resources=[GPU])
    try:
        for _ in range(2):
            cluster.add_node({f"yarn.nodemanager.resource-type.{GPU}": 1})
        yield cluster.start()
    finally:
        cluster.close()
        shutil.rmtree(cluster.dir)


def hold(cluster, name, then=""):
    """A running container's application and pid."""
    application = cluster.submit(f"cd {cluster.dir}; {note_pid(name)}; {until_exists(f'{name}.go')}; {then}")
    cluster.until((cluster.dir / f"{name}.pid").exists)
    return application, int((cluster.dir / f"{name}.pid").read_text())


def test_it_listens_only_on_loopback(cluster):
    pids = [jvm.process.pid for jvm in cluster.jvms()]
    sockets = {link.readlink().name for pid in pids for link in Path(f"/proc/{pid}/fd").iterdir()}
    tables = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*")).splitlines()
    listening = [row for row in map(str.split, tables) if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]
    assert {row[1].partition(":")[0] for row in listening} == {"0100007F"}


def test_containers_go_where_their_resources_are(cluster):
    script = (
        f"""echo "$(id -u) $WORD" '$x' > {cluster.dir}/$CONTAINER_ID; {until_exists(cluster.dir / "go")}"""
    )
    application = cluster.submit(script, {GPU: 1}, count=2, env={"WORD": "hello"})
    assert {placed["port"] for placed in application.placed().values()} == {n.port for n in cluster.nodes}
    (cluster.dir / "go").touch()
    for name, container in application.wait().items():
        assert container["exit_code"] == 0, container
        assert (cluster.dir / name).read_text() == f"{NODE_MANAGER_UID} hello $x\n"


def test_a_file_is_localized(cluster):
    (cluster.dir / "status").write_text("7")
    (container,) = cluster.submit("exit $(cat status)", files=[cluster.dir / "status"]).wait().values()
    assert container["exit_code"] == 7, container


def test_killing_an_application_ends_its_container(cluster):
    application, pid = hold(cluster, "killed")
    assert is_alive(pid)
    application.kill()
    cluster.until(lambda: not is_alive(pid))


def test_a_container_outlives_its_node_manager(cluster):
    application, pid = hold(cluster, "kept", then="exit 5")
    (placed,) = application.placed().values()
    next(node for node in cluster.nodes if node.port == placed["port"]).restart()
    assert is_alive(pid)
    (cluster.dir / "kept.go").touch()
    assert [container["exit_code"] for container in application.wait().values()] == [5]
