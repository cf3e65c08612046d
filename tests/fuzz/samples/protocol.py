"""Shapes that no test spells out whole."""

SAMPLES = [
    {"request": {"resources": {"gpu": 1}, "array": "1-2"}, "command": {"argv": ["a"], "lines": ["x", "y"]}},
    {"request": {"user": {"uid": 1, "gid": 1, "groups": [1]}, "deny": ["c 1:2"], "devices": ["gpu0"]}},
    {"name": "lr-*", "queue": "root.vision", "states": ["waiting"], "first": 1, "no_tasks": True},
    {"resource": "gpu", "guards": [[99, 1, 0, 5]], "id": "a", "name": "b", "nodes": [[99, 1, 2, 2]]},
    {"id": "a", "attributes": ["k", "v"], "links": "aaab", "processes": [{"pid": 1, "name": "n"}]},
    {"job": {"id": 1, "state": "done", "exit_code": 0, "devices": ["a"]}, "environment": ["A=1"]},
    'share=0.5\nafter=[1]\nretries=1\nname=x\n.output=o%a\n.lines=["a"]\n.environment=["A=1"]\narray=1%1',
    b'{"method": "io.allot.Show"}\0{"parameters": {}}\0',
    b"o\4\2\0\0\0o\4\5\0\0\0l\4\3\0\0\0c\14\15\0\0\0rows&colc\5\14\0\0\0xo\4\4\0\0\0r\40",
]
