allot(1)

# NAME

allot - run jobs on a machine's GPUs and other devices

# SYNOPSIS

*allot run* [_OPTIONS_] -- _COMMAND_...++
*allot submit* [_OPTIONS_] -- _COMMAND_...++
*allot* _COMMAND_ [*--help*]

# DESCRIPTION

A job waits its turn, gets devices that no other job can open, and runs with
its submitter's user, groups, directory, environment, umask, niceness and
limits. Put *taskset*, *numactl*, *chrt* or *ionice* inside the command.

By default there is one queue, and jobs start in the order they came. A later
job passes a waiting one only with resources that the waiting one does not need,
so a large job is never starved. A job that needs a drained or offline device
waits for it and holds nobody up. A request that can never fit is refused at
once. _queues.md_ has the rules for several queues. It and the other pages named
here are under _share/doc/allot_.

An _ID_ is a job's number, or _ARRAY_._TASK_ for one task of an array.

# COMMANDS

*run* [_OPTIONS_] -- _COMMAND_...
	Runs a job in the foreground and exits with its status. See *FOREGROUND
	JOBS*.

*submit* [_OPTIONS_] -- _COMMAND_...
	Queues a job and prints its id, once it is on disk. Its input is empty. Its
	output and errors go to a log that allot keeps. See *OPTIONS OF SUBMIT*.

*hold* [_OPTIONS_] [*--at* _TIME_] [*--no-wait*]
	Keeps devices for *exec* until its time limit, which is the queue's default
	or else 8h. Prints its id, and returns when it has them, unless *--no-wait*.
	*--at* books them from a time such as *14:00* or *+2h*; see _holds.md_.

*exec* _ID_ [-- _COMMAND_...]
	Runs a command, or *$SHELL*, in the foreground with the devices and limits
	of a hold or a running job; see _interactive.md_.

*attach* _ID_
	Joins the terminal of a job that was submitted with *--tty*. Ctrl-] then *d*
	detaches.

*retry* [*--failed*] _ID_...++
*retry --failed*
	Submits again jobs that have ended, and prints the new ids. *--failed* takes
	only the jobs or tasks that did not succeed; with no id, all of yours that
	failed, timed out or were lost. See _sweeps.md_.

*wait* _ID_...
	With one id, exits with that job's status. With several, or an array, 0 if
	all succeeded, else 1. On a terminal it shows their progress.

*wait --all*
	Waits for all your jobs but holds and leases. Exits 0 if all that you
	submitted since your last *wait --all* succeeded, else 1. If you have
	submitted none since, it judges the same ones again.

*cancel* [*--grace* _DURATION_] [*--no-wait*] [_FILTERS_] [_ID_|_FIRST_-_LAST_]...
	Sends TERM to every process of the job, then KILL after the grace (10s),
	which cannot stretch its time limit.
	Returns when the jobs have ended, unless *--no-wait*. A range or a filter
	takes only your own jobs, unless you add *--user* or *--all-users*.

*update* [_OPTIONS_] _ID_
	Sets new totals for the resources named, a new priority, or a new time
	limit, counted from the job's start. It is all or nothing. A running job can
	gain devices that are free and not due to a waiting job, and can lose none;
	*--device* adds to its devices, and replaces those that a waiting job named.
	A running job's variables cannot change, so its devices are printed. Memory
	cannot be set below what the job is using. *-t +1h* adds to the limit. For
	an array, the change is to the tasks that have not started.

*ps* [*--all*] [*--last* _N_] [*--json*] [_FILTERS_]
	Lists waiting and running jobs, or all, or the newest _N_. *--last*,
	*--state* and *--array* also look at jobs that have ended.

*top* [*--once*]
	Shows devices, queues and jobs, refreshed each second; see _top.md_.

*show* [*--env*] [*--json*] _ID_
	Describes a job; *--env* adds the environment it was submitted with.

*why* [*--json*] _ID_
	Says what a job waits for, or why it ended. Where time limits allow, it
	estimates the start, unless over 5,000 jobs are waiting or running.

*logs* [*--follow*] _ID_
	Prints a submitted job's output, or each task's in turn. Another user's
	control characters are shown escaped on a terminal.

*devices* [*--json*]
	Lists devices, their holders and their latest readings. A device is *free*,
	*programming*, *busy*, *releasing* (between two jobs), *occupied* (in use
	outside allot), *draining*, *drained*, *fenced* or *offline*; see _health.md_
	and _watching.md_.

*topology* [*--json*]
	Draws the NUMA nodes, their devices and the links between those.

*drain* [*--reason* _TEXT_] _DEVICE_...++
*resume* _DEVICE_...
	Take devices out of service, letting their jobs finish, and put them back.
	For admins. A drain follows the device's id across restarts. *resume* also
	clears a fence.

*queues* [*--json*]
	Shows the tree of queues, with each one's use against its guarantee.

*reload*
	Applies the config file as it now is, all or nothing. For admins.

*report* [*--since* _TIME_] [*--until* _TIME_] [*--by* _WHAT_] [*--json*|*--csv*]
	Adds up device-hours, idle share and waits by *user*, *queue* or
	*user,queue*. A time is a date, or one ago such as *7d*; see _history.md_.

*events* [*--json*]
	Prints changes of jobs and devices as they happen.

*web* [*--listen* _ADDRESS_:_PORT_] [*--user* _USER_] [*--no-commands*]
	Serves a read-only page and Prometheus metrics, with no login, by default on
	127.0.0.1:8742; see _web.md_.

*doctor* [*--json*]
	Checks the machine, and runs a few short jobs to prove that devices are
	denied. Exits with 1 if there is a problem; see _admin.md_.

*fence on* [*--exempt* _LIST_] [*--console*|*--no-console*] [*--json*]++
*fence off*|*status* [*--json*]
	Denies the devices to logins, except root's, those of the listed users and
	@groups, and by default those of whoever is at the machine's own screen.
	Only admins may change it; see _admin.md_.

*cdi* [*-o*|*--output* _FILE_]
	Writes a Container Device Interface spec of the devices. Only for admins;
	see _containers.md_.

*simulate* *--config* _FILE_ [_OPTIONS_] _TRACE_|*--history*
	Reports the waits, use and preemptions that a config would give; see
	_simulate.md_.

*config import-yarn* _FILE_...
	Prints the config that matches YARN's settings; see _yarn.md_.

*config export-slurm* [*--node* _NAME_]
	Prints Slurm's gres.conf for this machine's devices, with their links and
	cores. *--node* starts each line with that NodeName; see _clusters.md_.

*yarn setup* [*--gpu-as* _NAME_] [*--hadoop-fpga*] [_FILE_]
	Prints the settings that put this node under Hadoop YARN, or only those for
	_FILE_, such as *yarn-site.xml*; see _yarn-node.md_. *yarn devices* and *yarn
	choose* are for allot's NodeManager plugin.

*plugin check* _PLUGIN_ [_KEY_=_VALUE_...]
	Runs a plugin through its contract, with no daemon; see _plugins.md_.

*info* [*--json*]
	Shows the daemon's pid, the isolation in force, resources and plugins.

Anyone may list jobs and see their command lines, as with *ps*(1). Only a job's
owner or an admin may cancel or update it, or read its environment or logs. Its
queue's admins may cancel or update it too. Only its owner may use *exec*,
*attach* or *retry* on it.

Completions are installed for bash, zsh and fish; see _top.md_.

# OPTIONS

These are for *run*, *submit* and *hold*. *update* takes *-g*, *-c*, *-m*, *-r*,
*--device*, *-t* and *-p*.

*-g*, *--gpus* _N_
	GPUs: the free ones with the fastest links between them. A fraction, such as
	*0.5*, shares one GPU with other such jobs. Its memory is then watched, not
	enforced, and sharers can disturb each other; see _sharing.md_.

*--gpu-memory* _SIZE_
	The part of a shared GPU that has this much memory.

*-c*, *--cpus* _N_
	Vcores. The job is limited to that many CPUs' worth of time. A job that
	asks for no device and no vcores counts as one vcore, and is not limited.

*-m*, *--memory* _SIZE_
	A limit, swap included. A job that asks for none is not limited. A bare
	number is MiB; K, M, G and T are powers of 1,024 however they are spelled.

*-r*, *--resources* _NAME_=_AMOUNT_[,...]
	Any resources, as in *fpga=1,memory=8Gi*. Case does not matter, and YARN's
	*gpus*, *yarn.io/gpu*, *fpgas*, *yarn.io/fpga* and *memory-mb* work too.

*--device* _DEVICE_[,...]
	These very devices, by id or name. They count towards *--gpus*.

*--model* _NAME_[,...], *--min-memory* _SIZE_, *--mig* _PROFILE_|*any*
	Only devices of such a model or card type, with this much memory of their
	own, or that are partitions of this shape.

*--with* _NAME_=_VALUE_[,...]
	Only devices with this attribute; see _placement.md_.

*--spread*
	The devices with the slowest links between them.

*--bitstream* _FILE_
	FPGAs that hold this, programmed first if need be; see _fpga.md_.

*-t*, *--time* _DURATION_
	TERM after this long, and KILL 10s later. A bare number is seconds; also
	*500ms*, *10m*, *1h30m*, *2d* and *01:30:00*. 0 or omitted means the queue's
	default, which is usually no limit.

*--wait-timeout* _DURATION_
	Gives up if the job has not started by then. 0 means now or never.

*-q*, *--queue* _NAME_
	A queue's dotted path, or its last part if that is unique.

*-p*, *--priority* _N_
	From -1000 to 1000, higher first, in a queue that goes by priority.

*--no-borrow*
	Waits until the job fits its queue's guarantee. It is then never preempted.

*--after* _ID_[,...], *--after-failure* _ID_[,...], *--after-any* _ID_[,...]
	Starts when all of those have succeeded, failed, or ended in any way. It is
	cancelled if that can no longer happen.

*--name* _NAME_
	Shown in place of the command in listings; up to 128 bytes.

*--image* _IMAGE_
	For *run* and *submit*: runs the command in a container, which has the
	job's devices and the current directory; see _containers.md_.

*--engine* _NAME_
	The program that starts the container. The default is *ALLOT_ENGINE*, or
	else *podman*, or else *docker*.

*--engine-option* _OPTION_
	One more word for the engine's *run*. It may be repeated.

# OPTIONS OF SUBMIT

_sweeps.md_ has the rules for arrays, dependencies and retries.

*-o*, *--output* _FILE_
	Output and errors go here instead of to allot's log. It is overwritten when
	the job starts. For an array it must have *%a*, for the task's id.

*--array* _RANGES_[%_N_]
	A task for each id, at most _N_ at once, as in *1-1000%8* or *0-90:10,95*.
	The other options apply to each task.

*--each* _FILE_
	A task for each line; *-* is standard input. The line replaces each argument
	that is *{}*, or else is added last. With no command, _/bin/sh_ runs it.

*--retries* _N_
	Runs the job, or each task, up to _N_ more times (at most 100) if it fails,
	times out or is lost.

*--tty*
	Runs it on a terminal of its own, for *attach*.

# FILTERS

*ps* and *cancel* take the jobs for which all of these hold.

*--mine*, *-u*, *--user* _NAME_
	Your own, or that user's.

*-q*, *--queue* _NAME_
	In that queue or beneath it.

*-s*, *--state* _STATE_[,...]
	In one of those states.

*--name* _PATTERN_
	With such a name; *\** and *?* are wildcards.

*--array* _ID_
	That array and its tasks.

# FOREGROUND JOBS

While it waits, *run* says why on standard error, if that is a terminal.

When standard input is a terminal and output is not a pipe, the job gets a
terminal of its own, with Ctrl-C, Ctrl-Z and resizing. Otherwise it gets your
three descriptors as they are, and has no _/dev/tty_. No other descriptor is
passed, so process substitution needs a shell inside the job.

HUP, INT, QUIT, TERM, USR1, USR2 and TSTP are passed on to the job. If *run* is
killed, the job is cancelled. Both carry on through a restart of the daemon; a
waiting *run* has five seconds to reconnect. One that is suspended while it
waits still gets its turn, and holds its devices until it is resumed.

# HOW A JOB ENDS

A job ends with its main process. Processes that it leaves behind get TERM after
0.2s and KILL after 2s. Its devices pass on only when the last is gone.

A job is *waiting*, *running*, *done* (status 0), *failed*, *cancelled*,
*timeout* (either limit) or *lost*. Lost means that its outcome is unknown, as
after a power cut.

An ended job and the log that allot keeps for it are removed after 90 days,
unless *history* in *allot.yaml*(5) says otherwise.

# EXIT STATUS

*run*, and *wait* with one job, exit with the job's status, and *exec* with its
command's; or:

|[ 75
:[ *--wait-timeout* passed
|  124
:  the time limit was reached
|  125
:  refused, lost, or allot's own failure (from any command)
|  126
:  the command is not executable
|  127
:  the command was not found
|  128+_N_
:  signal _N_; also 143 for a cancelled job that never ran or exited 0

# ENVIRONMENT

*ALLOT_SOCKET*
	The daemon's socket. If it is unset, the system's daemon is used. If there
	is no system install either, a private daemon is started; see *allotd*(8).

A job is given *ALLOT_JOB_ID*, *ALLOT_DEVICES* (ids) and *ALLOT_DEVICE_NODES*
(paths), both comma-separated, and what its devices' runtime needs, such as
*CUDA_VISIBLE_DEVICES*. These are set where they apply:

*ALLOT_ARRAY_ID*, *ALLOT_TASK_ID*
	A task's array, and its id within that.

*ALLOT_ATTEMPTS*
	In a job that has *--retries*, the number of earlier tries, from 0.

*ALLOT_PREEMPTIONS*
	After a preemption, the count.

*ALLOT_GPU_SHARE*, *ALLOT_GPU_MEMORY*
	Its part of a shared GPU, and that part of the GPU's memory in MiB, if known.

*ALLOT_GPU_UUIDS*, *ALLOT_FPGA_ADDRESSES*
	Its NVIDIA GPUs' UUIDs and its cards' PCI addresses, comma-separated.

*ALLOT_BITSTREAM_SHA256*
	The hash of its bitstream. In the submitter's environment, YARN's
	*REQUESTED_FPGA_IP_ID* names one.

# JSON

*--json* prints the Job, Device, Queue, GetTopology and GetMachine types of
_share/allot/io.allot.varlink_, with *user* or *users* added. A byte that is not
valid UTF-8 is written as U+0000 and two hex digits. The pages for *report*,
*events* and *doctor* give their forms.

# SEE ALSO

*allotd*(8), *allot.yaml*(5)
