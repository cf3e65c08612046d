"""Plays the kubelet's part with a stock gRPC library. tests/kubernetes has the real one."""

import queue
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import grpc
from google.protobuf import descriptor_pb2, message_factory
from harness import REPO, eventually

GPU, FPGA = "allot.io/gpu", "allot.io/fpga"


def load_messages():
    protos = sorted((REPO / "engines/kubernetes/api").glob("*.proto"))
    command = ["protoc-c", f"--proto_path={protos[0].parent}", "--descriptor_set_out=/dev/stdout", *protos]
    files = descriptor_pb2.FileDescriptorSet.FromString(subprocess.check_output(command)).file
    classes = message_factory.GetMessages(list(files))
    return SimpleNamespace(**{name.rpartition(".")[2]: kind for name, kind in classes.items()})


api = load_messages()


class Endpoint:
    """One resource's socket."""

    def __init__(self, path):
        self.path = path
        # With no sharing, so that a new plugin on an old path is not met with the old one's back-off.
        self.channel = grpc.insecure_channel(f"unix:{path}", [("grpc.use_local_subchannel_pool", 1)])
        self.devices = None

    def method(self, name, reply=None):
        """Takes and gives bytes, unless the reply's type is given."""
        codecs = (lambda request: request.SerializeToString(), reply.FromString) if reply else ()
        return self.channel.unary_unary(f"/v1beta1.DevicePlugin/{name}", *codecs)

    def watch(self):
        try:
            for packed in self.channel.unary_stream("/v1beta1.DevicePlugin/ListAndWatch")(b""):
                self.devices = {device.id: device for device in api.DeviceList.FromString(packed).devices}
        except grpc.RpcError:
            self.devices = None

    def healthy(self):
        return [device.id for device in (self.devices or {}).values() if device.health == "Healthy"]

    def prefer(self, size, available, must_include=()):
        request = api.Choices(
            containers=[{"available": available, "must_include": must_include, "size": size}]
        )
        return list(
            self.method("GetPreferredAllocation", api.ContainerDevices)(request, 60).containers[0].ids
        )

    def allocate(self, *ids):
        return self.method("Allocate", api.Grants)(
            api.ContainerDevices(containers=[{"ids": ids}]), 60
        ).containers[0]

    def pre_start(self, *ids):
        """A future."""
        return self.method("PreStartContainer", api.Empty).future(api.DeviceIds(ids=ids), 60)


class Kubelet:
    def __init__(self, machine):
        self.machine = machine
        self.dir = machine.dir / "kubelet"
        self.log = machine.dir / "plugin.log"
        for folder in ("device-plugins", "pod-resources"):
            (self.dir / folder).mkdir(parents=True)
        self.pods = {}
        self.listings = 0
        self.endpoints = {}
        self.registrations = queue.Queue()
        self.server = self.plugin = None

    def start(self):
        for stale in self.dir.glob("device-plugins/*.sock"):
            stale.unlink()
        self.threads = ThreadPoolExecutor(16)
        self.server = grpc.server(self.threads)
        for service, method, handle in (
            ("v1beta1.Registration", "Register", self._register),
            ("v1.PodResourcesLister", "List", self._list),
        ):
            handlers = {method: grpc.unary_unary_rpc_method_handler(handle)}
            self.server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])
        for folder in ("device-plugins", "pod-resources"):
            self.server.add_insecure_port(f"unix:{self.dir / folder}/kubelet.sock")
        self.server.start()
        return self

    def stop(self):
        self.server.stop(None).wait()
        for endpoint in self.endpoints.values():
            endpoint.channel.close()
        self.endpoints = {}

    def _register(self, packed, context):
        request = api.RegisterRequest.FromString(packed)
        endpoint = Endpoint(self.dir / "device-plugins" / request.endpoint)
        if earlier := self.endpoints.get(request.resource_name):
            earlier.channel.close()
        self.endpoints[request.resource_name] = endpoint
        self.registrations.put(request)
        self.threads.submit(endpoint.watch)
        return b""

    def _list(self, packed, context):
        self.listings += 1
        pods = [
            {"pod_namespace": "lab", "name": name, "containers": [{"name": "main", "devices": devices}]}
            for name, devices in list(self.pods.items())
        ]
        return api.PodList(pods=pods).SerializeToString()

    def start_plugin(self, *flags):
        flags = ("--kubelet-dir", self.dir, "--bitstreams", self.machine.dir / "bitstreams", *flags)
        with self.log.open("a") as log:
            self.plugin = self.machine.spawn("allot-kubernetes", *flags, stderr=log)
        return self

    def endpoint(self, resource=GPU):
        """Waits until its devices have been listed."""
        return eventually(
            lambda: (found := self.endpoints.get(resource)) and found.devices is not None and found
        )

    def admit(self, pod, resources):
        """Returns the pod's mounts."""
        mounts = [
            mount for name, ids in resources.items() for mount in self.endpoint(name).allocate(*ids).mounts
        ]
        self.pods[pod] = [
            {"resource_name": name, "ids": [id]} for name, ids in resources.items() for id in ids
        ]
        return mounts

    def launch(self, mounts):
        """A process with these mounts beneath its own root, as a container runtime would start it."""
        root = self.machine.dir / "rootfs"
        root.mkdir(exist_ok=True)
        steps = [f"mount -t tmpfs tmpfs {root}", f"cd {root}"]
        for name in ("usr", "bin", "lib", "lib64"):
            if Path("/", name).exists():
                steps.append(f"mkdir {name}; mount --bind /{name} {name}")
        for mount in mounts:
            target = f".{mount.container_path}"
            steps.append(f"install -D /dev/null {target}; mount --bind {mount.host_path} {target}")
        script = "; ".join([*steps, "exec /usr/sbin/chroot . sh -c 'echo up; exec cat'"])
        container = self.machine.spawn("unshare", "--mount", "sh", "-ec", script)
        assert container.stdout.readline() == "up\n", container.stderr.read()
        return container

    def run(self, pod, resources):
        mounts = self.admit(pod, resources)
        for name, ids in resources.items():
            self.endpoint(name).pre_start(*ids).result()
        return self.launch(mounts)

    def await_rounds(self, count=2):
        """Until the plugin has acted on what is listed now."""
        target = self.listings + count
        eventually(lambda: self.listings >= target, 60)

    def close(self):
        status = 0
        if self.plugin and self.plugin.poll() is None:
            self.plugin.terminate()
            status = self.plugin.wait(30)
        self.stop()
        assert status == 0, self.log.read_text()
