"""Shapes that no test spells out whole."""

SAMPLES = [
    "queues: {a: {order: fair, state: stopped, queues: {alice: {}, users: {}}}}\n"
    "mappings: [{user: '*', queue: a.%user, override: true}, {group: users, queue: '%primary_group'}]\n",
    "devices: [{plugin: static, cleanup: [a, b], timeout: 5s}, {plugin: static, cleanup: a, count: 1}]\n"
    "history: {keep: 30d}\noutsiders: {block: false, ignore: [Xorg]}\n",
]
