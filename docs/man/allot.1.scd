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
once. _queues.md_, under _share/doc/allot_, has the rules for several queues.

# COMMANDS

*run* [_OPTIONS_] -- _COMMAND_...
	Runs a job in the foreground and exits with its status. See *FOREGROUND
	JOBS*.

*submit* [_OPTIONS_] [*-o* _FILE_] -- _COMMAND_...
	Queues a job and prints its id, once it is on disk. Its input is empty. Its
	output and errors go to a log that allot keeps, or to _FILE_, which is
	overwritten when the job starts.

*wait* _ID_...
	With one id, exits with that job's status. With several, 0 if all
	succeeded, else 1.

*wait --all*
	Waits for all your jobs. Exits 0 if all that you submitted since your last
	*wait --all* succeeded, else 1. If you have submitted none since, it judges
	the same ones again.

*cancel* [*--grace* _DURATION_] [*--no-wait*] _ID_...
	Sends TERM to every process of the job, then KILL after the grace (10s),
	which cannot stretch its time limit.
	Returns when the jobs have ended, unless *--no-wait*.

*update* [_OPTIONS_] _ID_
	Sets new totals for the resources named, a new priority, or a new time
	limit, counted from the job's start. It is all or nothing. A running job can
	gain devices that are free and not due to a waiting job, and can lose none;
	*--device* adds to its devices, and replaces those that a waiting job named.
	A running job's variables cannot change, so its devices are printed. Memory
	cannot be set below what the job is using.

*ps* [*--all*] [*--json*]
	Lists waiting and running jobs, or all.

*show* [*--env*] [*--json*] _ID_
	Describes a job; *--env* adds the environment it was submitted with.

*why* [*--json*] _ID_
	Says what a job waits for, or why it ended. Where time limits allow, it
	estimates the start, unless over 5,000 jobs are waiting or running.

*logs* [*--follow*] _ID_
	Prints a submitted job's output. Another user's control characters are
	shown escaped on a terminal.

*devices* [*--json*]
	Lists devices, their holders and their latest readings. A device is *free*,
	*programming*, *busy*, *releasing* (between two jobs), *draining*,
	*drained*, *fenced* or *offline*; see _health.md_.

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

*simulate* *--config* _FILE_ [_OPTIONS_] _TRACE_|*--history*
	Reports the waits, use and preemptions that a config would give; see
	_simulate.md_.

*config import-yarn* _FILE_...
	Prints the config that matches YARN's settings; see _yarn.md_.

*plugin check* _PLUGIN_ [_KEY_=_VALUE_...]
	Runs a plugin through its contract, with no daemon; see _plugins.md_.

*info* [*--json*]
	Shows the daemon's pid, the isolation in force, resources and plugins.

Anyone may list jobs and see their command lines, as with *ps*(1). Only a job's
owner or an admin may cancel or update it, or read its environment or logs. Its
queue's admins may cancel or update it too.

# OPTIONS

*-g*, *--gpus* _N_
	GPUs: the free ones with the fastest links between them.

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

# EXIT STATUS

*run*, and *wait* with one id, exit with the job's status, or:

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
*CUDA_VISIBLE_DEVICES*. After a preemption, *ALLOT_PREEMPTIONS* has the count.
*ALLOT_BITSTREAM_SHA256* is the hash of its bitstream, and YARN's
*REQUESTED_FPGA_IP_ID* names one.

# JSON

*--json* prints the Job, Device, Queue, GetTopology and GetMachine types of
_share/allot/io.allot.varlink_, with *user* or *users* added. A byte that is not
valid UTF-8 is written as U+0000 and two hex digits.

# SEE ALSO

*allotd*(8), *allot.yaml*(5)
