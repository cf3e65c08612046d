"""A CDI spec in the shape that NVIDIA's toolkit writes."""


def install_vendor_spec(folder, nodes, library, hook="/usr/bin/true"):
    """`nodes` has the path of each device's node by its name."""
    devices = "".join(
        f"- name: {name}\n  containerEdits:\n    deviceNodes:\n    - path: {path}\n"
        for name, path in nodes.items()
    )
    folder.mkdir(exist_ok=True)
    (folder / "nvidia.yaml").write_text(
        f"---\ncdiVersion: 0.5.0\nkind: nvidia.com/gpu\ndevices:\n{devices}"
        "containerEdits:\n"
        "  env:\n  - NVIDIA_VISIBLE_DEVICES=void\n"
        f"  hooks:\n  - hookName: createContainer\n    path: {hook}\n    args: [hook, update-ldcache]\n"
        f"  mounts:\n  - hostPath: {library}\n    containerPath: /usr/lib/libcuda.so.1\n"
        "    options: [ro, nosuid, nodev, bind]\n"
    )
