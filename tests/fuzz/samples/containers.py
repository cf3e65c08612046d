"""Shapes that no test spells out whole."""

SAMPLES = [
    "kind: a/b\ndevices:\n- name: 0\n  containerEdits: {deviceNodes: [{path: /dev/a}]}\n"
    "containerEdits:\n  env: [A=1]\n",
    {"kind": "a/b", "devices": [{"name": "0", "containerEdits": {"env": ["A=1"]}}]},
]
