"""Shapes that no test spells out whole."""

SAMPLES = [
    '<!DOCTYPE c [<!ENTITY e SYSTEM "f">]><configuration>&e;</configuration>',
    '<!DOCTYPE c SYSTEM "f"><configuration>&e;</configuration>',
    "root.queues=a\nroot.a.capacity=${env.SHARE:-100}\nroot.a.queues=alice\nroot.a.alice.capacity=100\n"
    "queue-mappings=u:%user:a.%user,g:users:%primary_group\n",
]
