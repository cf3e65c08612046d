"""A cluster of one node, as systemd services of the guest: etcd, the API server, the scheduler, containerd
and the kubelet. It has no controllers and no pod network."""

import hashlib
import http.client
import io
import json
import ssl
import subprocess
import tarfile
import time
from pathlib import Path

from harness import REPO

BIN = REPO / "build/kubernetes/bin"
DIR = Path("/run/cluster")
SHARED = DIR / "shared"
NODE, ADDRESS, TOKEN = "guest", "10.0.0.1", "test-token"
SERVER = "https://127.0.0.1:6443"
IMAGE = "localhost/busybox:test"
PODS = "/api/v1/namespaces/default/pods"


def run(*words):
    result = subprocess.run([str(word) for word in words], capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result
    return result.stdout


def patiently(condition, timeout=900):
    """Polls seldom, since every cycle of an emulated machine is needed."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(1)
    return value


def serve(program, *arguments, **flags):
    settings = [
        f"StandardOutput=append:{DIR}/{program}.log",
        "Restart=always",
        "RestartSec=1",
        "Delegate=yes",
    ]
    settings += ["KillMode=process", f"Environment=GOGC=300 PATH={BIN}:/usr/sbin:/usr/bin:/sbin:/bin"]
    written = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    run(
        "systemd-run",
        "--unit",
        program,
        *(f"--property={each}" for each in settings),
        BIN / program,
        *arguments,
        *written,
    )


def print_logs():
    """pytest shows them only after a failure."""
    for log in DIR.glob("*.log"):
        print(f"== {log.name}\n{log.read_text()[-3000:]}")


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def make_image():
    layer = archive({"busybox": Path("/bin/busybox").read_bytes()})
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Cmd": ["/busybox", "sleep", "100000"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    return archive(
        {
            "layer.tar": layer,
            "config.json": json.dumps(config).encode(),
            "manifest.json": json.dumps(manifest).encode(),
        }
    )


def write(name, content):
    (DIR / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return DIR / name


class Cluster:
    def start(self):
        SHARED.mkdir(parents=True)
        for folder in ("/var/lib/containerd", "/var/lib/kubelet"):
            run("mount", "--mkdir", "-t", "tmpfs", "tmpfs", folder)
        run("/bin/busybox", "ip", "address", "add", f"{ADDRESS}/32", "dev", "lo")
        self.key, self.certificate = DIR / "key.pem", DIR / "certificate.pem"
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        request += " -addext subjectAltName=IP:127.0.0.1"
        run("openssl", *request.split(), "-keyout", self.key, "-out", self.certificate)
        tls = ssl.create_default_context(cafile=self.certificate)
        self.connection = http.client.HTTPSConnection("127.0.0.1", 6443, timeout=120, context=tls)
        access = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": "it", "cluster": {"server": SERVER, "certificate-authority": str(self.certificate)}}
            ],
            "users": [{"name": "it", "user": {"token": TOKEN}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "current-context": "it",
        }
        self.access = write("kubeconfig", access)

        self._start_api_server()
        self._start_runtime()
        patiently(lambda: self.get("/api/v1/namespaces/default"))
        serve("kube-scheduler", kubeconfig=self.access, leader_elect="false", secure_port=0)
        self._start_kubelet()
        return self

    def _start_api_server(self):
        serve("etcd", data_dir=DIR / "etcd", heartbeat_interval=500, election_timeout=2500)
        serve(
            "kube-apiserver",
            etcd_servers="http://127.0.0.1:2379",
            bind_address="127.0.0.1",
            advertise_address=ADDRESS,
            service_cluster_ip_range="10.1.0.0/24",
            tls_cert_file=self.certificate,
            tls_private_key_file=self.key,
            token_auth_file=write("tokens", f"{TOKEN},admin,0,system:masters\n"),
            service_account_issuer=SERVER,
            service_account_key_file=self.certificate,
            service_account_signing_key_file=self.key,
            # These wait for controllers.
            disable_admission_plugins="ServiceAccount,TaintNodesByCondition",
            enable_priority_and_fairness="false",
            watch_cache="false",
        )

    def _start_runtime(self):
        settings = 'version = 2\n[plugins."io.containerd.grpc.v1.cri"]\n'
        settings += f'sandbox_image = "{IMAGE}"\ndisable_apparmor = true\n'
        serve("containerd", config=write("containerd.toml", settings))
        (DIR / "image.tar").write_bytes(make_image())
        patiently(Path("/run/containerd/containerd.sock").exists)
        run(BIN / "ctr", "--connect-timeout=10m", "-n", "k8s.io", "images", "import", DIR / "image.tar")

    def _start_kubelet(self):
        settings = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "address": "127.0.0.1",
            "authentication": {"webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "tlsCertFile": str(self.certificate),
            "tlsPrivateKeyFile": str(self.key),
            "resolvConf": "",
            "makeIPTablesUtilChains": False,
            "localStorageCapacityIsolation": False,
        }
        serve(
            "kubelet",
            config=write("kubelet.json", settings),
            kubeconfig=self.access,
            hostname_override=NODE,
            node_ip=ADDRESS,
        )

    def call(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        try:
            self.connection.request(method, path, body and json.dumps(body), headers)
            reply = self.connection.getresponse()
            content = reply.read()
        except (OSError, http.client.HTTPException) as error:
            self.connection.close()
            raise ConnectionError(path) from error
        if reply.status >= 300:
            raise OSError(content)
        return json.loads(content)

    def get(self, path):
        """Empty while there is no such thing, or no answer."""
        try:
            return self.call("GET", path)
        except OSError:
            return {}

    def counts(self, resource):
        """The node's capacity, and how much of that is allocatable."""
        status = self.get(f"/api/v1/nodes/{NODE}").get("status", {})
        return tuple(int(status.get(kind, {}).get(resource, 0)) for kind in ("capacity", "allocatable"))

    def create(self, name, limits, script, init_script=None):
        """The scripts run in SHARED."""

        def container(role, text):
            return {
                "name": role,
                "image": IMAGE,
                "imagePullPolicy": "Never",
                "command": ["/busybox", "sh", "-c", text],
                "workingDir": "/shared",
                "resources": {"limits": limits},
                "volumeMounts": [{"name": "shared", "mountPath": "/shared"}],
                "securityContext": {"readOnlyRootFilesystem": True},
            }

        spec = {
            "hostNetwork": True,
            "dnsPolicy": "Default",
            "enableServiceLinks": False,
            "restartPolicy": "Never",
            "initContainers": [container("init", init_script)] if init_script else [],
            "containers": [container("main", script)],
            "volumes": [{"name": "shared", "hostPath": {"path": str(SHARED)}}],
        }
        self.call("POST", PODS, {"metadata": {"name": name}, "spec": spec})

    def status(self, pod):
        return self.call("GET", f"{PODS}/{pod}")["status"]

    def output(self, pod, name=None):
        """Waits for the line that the pod writes to the file of this name, or of its own."""
        path = SHARED / (name or pod)

        def written():
            text = path.read_text() if path.exists() else ""
            assert text or (status := self.status(pod))["phase"] != "Failed", status
            return text.endswith("\n") and text

        return patiently(written).strip()
