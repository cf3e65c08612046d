allot.yaml(5)

# NAME

allot.yaml - the config of allotd

# DESCRIPTION

The config is YAML, and optional. *allotd*(8) gives its path. Unknown keys are
errors, and the case of a key does not matter. *allot reload* applies a change to
any key but *devices*, *isolation* and *pools*. Those need a restart, which
disturbs no job; until then a reload changes nothing. The pages named here are
under _share/doc/allot_.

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
	Guarantees, limits and rights for teams; see _queues.md_. Omitted: one
	queue, *default*, and no preemption.

*isolation*
	*enforced* (the default) or *advisory*; see *allotd*(8).

*history*
	*keep* is how long ended jobs and the logs that allot keeps for them stay:
	a duration with a unit (90d), or *forever*. See _history.md_.

*outsiders*
	A device that a process outside allot is using is not handed out, unless
	*block* is *false*. *ignore* lists names or patterns of processes that do not
	count, besides well-known monitors and display servers. See _watching.md_.

*idle*
	A job whose devices have been idle for *after*, and are wanted by a waiting
	job, is warned, and is cancelled if that is still so after *grace* (10m).
	Omitted: nothing is reclaimed. See _watching.md_.

*pools*
	Devices that another scheduler gives out, and local jobs never get. Each of
	up to 8 pools has a list of ids or names, or *all* for every device that no
	other pool names. Hadoop's pool is *yarn*, and that of
	*allot-kubernetes*(8) is *kubernetes*.

*yarn*
	Lets a NodeManager run containers through allot; see _yarn-node.md_. It needs
	the NodeManager's *user*, *local-dirs* and *log-dirs*. *min-user-id* (1000),
	*banned-users* (yarn, mapred, hdfs, bin) and *allowed-system-users* say whose
	containers may run.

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

Only *script* needs settings.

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
