# allot's settings; see allot.yaml(5). As it stands, this file manages every device found, with one queue for everyone.
#
# Check a change with 'allotd --check' and apply it with 'allot reload'. A change to devices, isolation or pools needs
# 'systemctl restart allotd', which disturbs no job. To use an example, take the '#' off its lines.

# The devices to manage. Omitted: all that the installed plugins find.
#devices:
#  - plugin: nvidia
#  - plugin: static
#    resource: board
#    nodes: [/dev/ttyUSB0, /dev/ttyUSB1]

# The CPUs and memory that jobs may have, if not all, and things that are only counted, such as licences.
#resources: {vcores: 64, memory: 512Gi, matlab: 2}

# Who may drain devices and manage anyone's jobs. Root always may.
#admins: ["@adm"]

# Each team's guarantee, and how much it may have while the others are idle.
#queues:
#  vision: {capacity: 50%, maximum: 75%, submit: ["@users"]}
#  speech: {capacity: 50%}

# Take lent devices back for their owner, after this warning. Omitted: no job is ever preempted.
#preemption: {grace: 30s}

# Warn, then end, a job that leaves its devices idle while another waits. Omitted: none is ended.
#idle: {after: 30m, grace: 10m}

# How long ended jobs and their logs are kept.
#history: {keep: 90d}

# Whether a device that a process outside allot is using is held back from jobs.
#outsiders: {block: true}
