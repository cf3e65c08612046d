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

*cleanup*, *cleanup-timeout*
	A command that is run on each device between its holders, and its deadline
	(10m); see _fpga.md_.

*program-timeout*, *cleanup-keeps-bitstream*
	For FPGAs: the deadline for programming a card (10m), and whether *cleanup*
	is known to leave its bitstream in place (false).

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

*topology*
	A saved *nvidia-smi topo -m*, whose row GPU0 is the first device; see
	_placement.md_.

*vendor*, *model*, *memory*, *partition*, *numa*
	Attributes: one value for all devices, or a list with one for each.

# THE OTHER PLUGINS

Their pages are under _share/doc/allot_. Only *script* needs settings.

|[ *nvidia*
:[ _nvidia.md_
|  *amd*, *intel*, *accel*, *nec*
:  _vendors.md_
|  *aocl*, *dfl*, *xrt*
:  _fpga-cards.md_
|  *script*, and your own
:  _plugins.md_

# SEE ALSO

*allot*(1), *allotd*(8)
