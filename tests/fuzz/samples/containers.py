"""Shapes that no test spells out whole."""

SAMPLES = [
    "gpu=nvidia.com/gpu\nfpga=acme.com/Card_1",
    # In grpc_peer.h's form: headers, then a message, then for a reply its trailers.
    b"\1\4\1\x2c\0\5:path\5/echo\0\x0ccontent-type\x10application/grpc\0\1\1\x0a\0\0\0\0\5\n\3\n\1a",
    b"\1\4\1\x2c\0\5:path\5/keep\0\x0ccontent-type\x10application/grpc\0\1\1\5\0\0\0\0\0\3\0\1\4\0\0\0\0",
    b"\1\4\1\1\x88\0\0\1\5\0\0\0\0\0\1\5\1\x22\0\x0bgrpc-status\x010\0\x0cgrpc-message\4a%20",
    "kind: a/b\ndevices:\n- name: 0\n  containerEdits: {deviceNodes: [{path: /dev/a}]}\n"
    "containerEdits:\n  env: [A=1]\n",
    {"kind": "a/b", "devices": [{"name": "0", "containerEdits": {"env": ["A=1"]}}]},
]
