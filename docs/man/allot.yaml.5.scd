allot.yaml(5)

# NAME

allot.yaml - the config of allotd

# DESCRIPTION

The config is YAML, and optional. *allotd*(8) gives its path. Unknown keys are
errors, and the case of a key does not matter. *allot reload* applies a change. A
change to *devices* or *isolation* needs a restart, which disturbs no job.

```
devices:
  - plugin: nvidia
  - plugin: static
    resource: board
    nodes: [/dev/ttyUSB0, /dev/ttyUSB1]
resources: {vcores: 64, memory: 512Gi, matlab: 2}
admins: [root, "@adm"]
```

# KEYS

*devices*
	A list of plugins with their settings. Omitted or blank: every installed
	plugin that finds hardware. *[]*: none.

*resources*
	Overrides the detected *vcores* and *memory*, and adds things that are only
	counted, such as licences. A bare amount of memory is MiB; your own
	resources may have a unit, as in *2k* or *5Gi*.

*admins*
	Users, and groups after *@*, by name or number, who may drain devices and
	manage anyone's jobs. Root always may. A name that is unknown is noted and
	matches nobody.

*queues*, *mappings*, *preemption*
	Guarantees, limits and rights for teams; see _queues.md_, under
	_share/doc/allot_. Omitted: one queue, *default*, and no preemption.

*isolation*
	*enforced* (the default) or *advisory*; see *allotd*(8).

# EVERY PLUGIN

*plugin*
	An installed plugin's name, or the path of a shared object.

*timeout*
	The deadline of each call (60s). A plugin that misses it is restarted, and
	its devices are offline until it answers. Running jobs are not disturbed.

*interval*
	The time between health checks (30s).

# THE STATIC PLUGIN

*resource*
	What the devices count as, such as *gpu*.

*nodes*
	Character or block nodes, one device each. A device's id is its file name.
	A relative path starts at the config's directory. A node that is missing is
	an offline device, which comes into service when it appears.

*count*
	Instead of *nodes*: this many devices with no node, named after the
	resource, as in *gpu0*. They are exclusive, with nothing for the kernel to
	deny.

# THE NVIDIA PLUGIN

Finds whole GPUs through NVML, and needs no settings. A GPU's id is its UUID and
its name is *gpu* and its index.

*probe-timeout*
	Seconds after which one GPU that does not answer goes offline alone.

*dev*, *sys*
	Stand in for _/dev_ and _/sys_.

# SEE ALSO

*allot*(1), *allotd*(8)
