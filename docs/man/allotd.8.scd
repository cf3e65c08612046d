allotd(8)

# NAME

allotd - share a machine's devices between jobs

# SYNOPSIS

*allotd* [*--config* _FILE_] [*--state* _DIR_] [*--socket* _PATH_] [*--private*]++
*allotd --check* [*--config* _FILE_]++
*allotd --teardown* [*--force*] [*--state* _DIR_]

# DESCRIPTION

Runs in the foreground and logs to standard error. With no config it manages
every device that its plugins find. TERM, INT or HUP stops it. Jobs run on, with
their isolation and limits, however it stops, and the next start takes them up.

*--check*
	Validates the config, giving the file, line and cause of an error. Devices
	that would be offline are noted, and are not errors.

*--teardown*
	Removes the instance's cgroups and filters, and turns off the login fence.
	Stop its daemon, and any socket unit, first. It refuses while jobs run,
	unless *--force*, which kills them. The store and logs are kept. A daemon
	that stops with no job running removes its cgroups itself, and leaves the
	fence as it is.

*--private*
	Serves only the user who starts it, from that user's own paths.

# UNDER SYSTEMD

The packages enable *allotd.service* and *allotd.socket*. The daemon takes its
socket from systemd, says when it is ready, feeds the watchdog, and logs to the
journal: *journalctl -u allotd*. A restart disturbs no job, and commands wait for
it. Any command starts a stopped service, so to keep the daemon stopped, stop
*allotd.socket*. _install.md_, under _share/doc/allot_, covers upgrading and
removing.

# FILES

[[ 
:[ *As root*
:[ *Otherwise, or with --private*
|  Config
:  /etc/allot/config.yaml
:  ~/.config/allot/config.yaml
|  State
:  /var/lib/allot
:  ~/.local/state/allot/HOST-UID
|  Socket
:  /run/allot/allot.sock
:  allot.sock in the state directory

*XDG_CONFIG_HOME* and *XDG_STATE_HOME* are honoured. The state directory holds:

[[ _allot.db_
:[ Jobs, drains, the login fence's setting and the totals for reports
|  _allot.db-wal_
:  The store's latest commits. Never delete it; a daemon that stops folds it in.
|  _allot.mark_
:  Shows that there is a store, and how many commits it must have
|  _logs/_
:  Each submitted job's output. A log may be deleted at any time.
|  _bitstreams/_
:  The copies that cards are programmed from
|  _shims/_
:  Running jobs' sockets, and outcomes that no daemon has read yet
|  _lock_
:  Keeps a second daemon out
|  _PLUGIN-\*_
:  A plugin's own files, such as _amd-errors_

An ended job's record and log are removed after 90 days, or as *history* in
*allot.yaml*(5) says.

Under YARN, _allot.sock.yarn/_, beside the socket, holds the sockets of running
containers. An init unit must therefore keep _/run/allot_ across restarts: with
systemd's *RuntimeDirectory=*, set *RuntimeDirectoryPreserve=yes*.

A machine has a system install if _/etc/allot/config.yaml_, _/var/lib/allot_ or
_/run/allot_ exists. Without one, *allot*(1) starts a private daemon, which logs
to _allotd.log_ in its state directory. To stop it, kill the pid that *allot
info* shows. Its jobs can have no lower niceness or higher hard limits than the
command that started it.

# HELPER PROGRAMS

These are in _libexec/allot_.

[[ *allot-shim*
:[ The parent of a job. It also appears as *allot-console*, which keeps the terminal of a *--tty* job.
|  *allot-plugin-host*
:  Runs a plugin, or looks for processes that use devices outside allot
|  *allot-intake*
:  Copies and hashes a bitstream
|  *allot-yarn-executor*
:  What a NodeManager runs in place of Hadoop's container-executor
|  *allot-yarn-agent*
:  Serves one call of that executor, as root
|  *allot-full*, *allot-plan*, *allot-plugin-check*, *allot-top*, *allot-web*, *allot-yarn*, *allot-complete*
:  Parts of *allot*(1)

# ISOLATION

*enforced*
	Each job has a cgroup with a device filter, which denies it every managed
	device that it does not hold. This needs root, Linux 5.14 and cgroup v2,
	alone or on a hybrid host. A root daemon that cannot have it refuses to
	start, unless it is private or the config says *isolation: advisory*.

*advisory*
	Jobs are scheduled and told their devices, and nothing is enforced. Every
	submission says so. If a job's shim is killed, so is the job's main process,
	and its devices pass on though other processes of it may remain.

Under systemd, jobs live in a delegated scope of their own, _allot-\*.scope_, so
restarting the daemon's service leaves them alone; the scope itself refuses a
manual stop. Elsewhere they live beneath
the cgroup that the daemon started in. If that cgroup cannot hand down the
memory or CPU controller, those limits are advisory and submissions say so.

_security.md_, under _share/doc/allot_, says who is trusted and what isolation
does not cover.

On a hybrid host, a memory limit that *allot update* gives to a job that had
none counts only memory taken from then on.

# LIMITS

Whatever is past one is refused, with a message that names it.

[[ A request, with its command and environment
:[ 4 MiB; 1,048,576 values; 1,024 arrays and objects
|  Connections of one user; running jobs of one user in one queue
:  4,096, or an eighth of the open-file limit
|  Unfinished requests and unread replies of one user
:  64 MiB
|  Unfinished jobs of one user
:  200,000. An array counts as one, and a job as one more for each 32 dependencies or each KiB of devices and conditions.
|  Waiting jobs in one queue
:  As *max-waiting* and *user-max-waiting* say
|  A job's name; conditions; kinds of resource; retries
:  128 bytes; 32; 32; 100
|  A bitstream
:  4 GiB
|  One user's recent jobs in the store; their bitstreams
:  As much as is left on the state's disk
|  Devices; resources; config entries under devices
:  1,024; 128; 64
|  Queues
:  4,096, nested 12 deep
|  Tasks in an array; jobs that one job comes after
:  10,000,000; 1,000
|  Commands of *allot exec* in one job; readers of events for one user
:  64; 16
|  The config file
:  1 MiB, nested 32 deep

A job counts as recent by half after a day, and not at all after a restart. A
user who takes more than half of the daemon's time is served after the others,
whose calls then wait behind about one of that user's.

While the disk has 64 MiB free, the store of a system daemon sets 12 to 16 MiB
aside. With under 128 KiB free, jobs that are already there still start and end.
A new one is accepted only from that reserve, and only if it is under 32 KiB and
needs no log.

# RECOVERY

*A full disk, or failing writes or syncs*
	New jobs are refused with the cause, and none starts. Running jobs go on and
	can be cancelled, and how they end is kept. Free some space or repair the
	disk: the daemon tries again twice a second, and needs no restart.

*A clock that is set*
	Nothing to do. The daemon logs the jump, and moves the dates of waiting and
	running jobs with it, so limits and waits keep their length. Bookings keep
	their dates. A jump forward makes a *fair* queue forget past use. A jump
	across a reboot cannot be seen, and counts against *--wait-timeout*.

*A hung name service*
	Jobs are submitted and run as usual. Listings show numbers for names after
	2 seconds. A start, reload or command that needs a name fails after 10, and
	a reload then changes nothing. Repair the service, or take the names out of
	the config.

*A damaged store*
	The daemon does not start, and changes nothing, if _allot.db_ is missing,
	empty or cut short, if it has lost commits with its _allot.db-wal_, or if a
	page that live jobs or devices need is damaged. Damage to the history fails
	the commands that read it, and damage that a write meets stops jobs from
	starting. The store has no checksums, so damage within a value, such as a
	job's command, can go unnoticed.

Running jobs go on meanwhile. With the daemon stopped, copy the state directory,
and then take the first of these ways that is open to you:

. Put back the file that was moved or deleted. Nothing is lost.
. Salvage what can be read, with the *sqlite3* command, as shown below.
. Go back to an earlier state: delete _allot.mark_, and to use a backup, put it
  in place of _allot.db_ and delete _allot.db-wal_.
. Start afresh, once no job runs, by moving the state directory away.

After the second or third, later jobs may be forgotten and their ids used again,
and jobs that have since run may be waiting again. They start with the daemon.
It refuses to start while a job that the store does not know is running: let the
job end, or use *--teardown --force*.

To salvage a store, run this in the state directory:

```
umask 077; mkdir damaged; mv allot.db* allot.mark damaged
sqlite3 damaged/allot.db '.clone allot.db'
sqlite3 allot.db 'PRAGMA application_id = 1634495599; PRAGMA user_version = 2'
```

# EXIT STATUS

0 on success, 1 on an error, 2 for a bad flag, 3 if another daemon has the state
directory, and 75 if the name service did not answer, after which systemd starts
it again.

# SEE ALSO

*allot*(1), *allot.yaml*(5)
