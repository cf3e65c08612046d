internal_headers = [public_headers, include_directories('.')]

jansson = dependency('jansson', version: '>= 2.13')
hwloc = dependency('hwloc', version: '>= 2.4')
smartcols = dependency('smartcols')
sqlite = dependency('sqlite3')
systemd = dependency('libsystemd', version: '>= 249')
yaml = dependency('yaml-0.1')

# Each layer may use only those above it in this file. They are archives, so a program gets only what it calls.
base = declare_dependency(
  include_directories: internal_headers,
  link_with: static_library('base',
    'base/alloc.c', 'base/buffer.c', 'base/error.c', 'base/file.c', 'base/places.c', 'base/socket.c',
    'base/linger.c', 'base/names.c', 'base/open_files.c', 'base/scratch.c', 'base/spawn.c', 'base/text.c',
    'base/units.c',
    include_directories: internal_headers))

model = declare_dependency(
  dependencies: base,
  link_with: static_library('model',
    'model/condition.c', 'model/job.c', 'model/machine.c', 'model/policy.c', 'model/resource.c', 'model/state.c',
    'model/tasks.c',
    dependencies: base))

subdir('placement')

policy = declare_dependency(
  dependencies: [model, placement, cc.find_library('m')],
  link_with: static_library('policy',
    'ledger/ledger.c',
    'sched/admission.c', 'sched/capacity.c', 'sched/explain.c', 'sched/guarantee.c', 'sched/lanes.c', 'sched/line.c',
    'sched/pass.c', 'sched/pools.c', 'sched/reclaim.c', 'sched/replay.c', 'sched/scheduler.c', 'sched/seniors.c',
    'sched/bookings.c', 'sched/devices.c', 'sched/images.c', 'sched/selection.c', 'sched/stall.c', 'sched/tree.c', 'sched/vacancy.c',
    dependencies: model))

config = declare_dependency(
  dependencies: [model, yaml],
  link_with: static_library('config',
    'config/accounts.c', 'config/config.c', 'config/document.c', 'config/mappings.c', 'config/queues.c',
    'config/history.c', 'config/pools.c', 'config/shares.c', 'config/validate.c', 'config/watch.c', 'config/yarn.c',
    dependencies: [model, yaml]))

subdir('import')

# Each program links jansson itself, in its own way.
jansson_headers = jansson.partial_dependency(compile_args: true, includes: true)
protocol = declare_dependency(
  dependencies: [model, jansson_headers],
  link_with: static_library('protocol',
    'protocol/errors.c', 'protocol/json.c', 'protocol/stream.c',
    dependencies: [model, jansson_headers]))

isolate = declare_dependency(
  dependencies: model,
  link_with: static_library('isolate',
    'isolate/cgroup.c', 'isolate/container.c', 'isolate/filter.c', 'isolate/job_cgroup.c', 'isolate/tree.c',
    dependencies: model))

# The daemon's end of the plugins, and the event loop's helpers that it stands on.
plugin_driver = declare_dependency(
  dependencies: [config, protocol, systemd],
  link_with: static_library('plugin-driver',
    'loop/events.c', 'loop/worker.c', 'plugins/plugin.c', 'plugins/reports.c',
    dependencies: [config, protocol, systemd]))

client = static_library('client',
  'client/client.c', 'client/convert.c', 'client/foreground.c', 'client/jobs.c', 'client/lifeline.c',
  dependencies: protocol)

liballot = shared_library('allot', link_whole: client, dependencies: [protocol, jansson],
  version: '1.0.0', install: true)
import('pkgconfig').generate(
  name: 'allot', description: 'Run jobs on a machine\'s devices, or hold devices, through allot',
  libraries: ['-L${libdir}', '-lallot'])
install_headers('../include/allot/allot.h', '../include/allot/error.h', '../include/allot/plugin.h', subdir: 'allot')
install_data('protocol/io.allot.varlink', install_dir: get_option('datadir') / 'allot')

# The two programs that every job starts or forks are static, which sanitizers cannot be.
is_static = get_option('static_programs') and get_option('b_sanitize') == 'none'
quick_start = declare_dependency(link_args: is_static ? ['-static-pie'] : [])

cli = static_library('cli',
  'cli/cli.c', 'cli/connect.c', 'cli/control.c', 'cli/request.c', 'cli/run.c', 'cli/terminal.c',
  'cli/attach.c', 'cli/exec.c', 'cli/image.c',
  'cli/cancel.c', 'cli/filter.c', 'cli/ids.c', 'cli/lines.c', 'cli/progress.c', 'cli/status.c', 'cli/wait.c',
  link_with: client, dependencies: protocol)

executable('allot', 'cli/front.c',
  link_with: cli, dependencies: [protocol, dependency('jansson', static: is_static), quick_start],
  pie: true, install: true, install_dir: 'bin')

executable('allot-full', 'cli/jobs.c', 'cli/logs.c', 'cli/machine.c', 'cli/main.c', 'cli/queues.c', 'cli/table.c',
  'cli/cells.c', 'cli/hold.c', 'cli/ps.c', 'cli/retry.c', 'cli/when.c',
  'cli/cdi.c', 'cli/topology.c',
  'cli/events.c', 'cli/report.c',
  'cli/doctor.c', 'cli/doctor_checks.c', 'cli/doctor_proof.c', 'cli/fence.c',
  link_with: cli, dependencies: [config, protocol, jansson, smartcols], install: true, install_dir: helper_dir)

subdir('simulate')
subdir('export')

executable('allot-plan', 'cli/simulate.c', 'cli/simulate_report.c', 'cli/config.c', 'cli/plan.c', 'cli/table.c',
  link_with: cli, dependencies: [simulate, config, import_yarn, export_slurm, policy, protocol, jansson, smartcols], install: true, install_dir: helper_dir)

subdir('plugin-check')
subdir('top')
subdir('complete')
subdir('web')
subdir('container')

executable('allot-shim', 'shim/console.c', 'shim/descendants.c', 'shim/launch.c', 'shim/main.c', 'shim/sessions.c',
  'shim/watch.c',
  dependencies: [isolate, quick_start], pie: true, install: true, install_dir: helper_dir)

executable('allot-plugin-host',
  'plugin-host/calls.c', 'plugin-host/collect.c', 'plugin-host/discovery.c', 'plugin-host/main.c', 'plugin-host/pci.c',
  'plugin-host/lineage.c', 'plugin-host/lookout.c', 'plugin-host/services.c', 'plugin-host/tools.c',
  'plugin-host/cdi.c', 'plugin-host/container.c',
  dependencies: [protocol, jansson, yaml, dl, dependency('threads')], install: true, install_dir: helper_dir)

executable('allot-intake', 'intake/cache.c', 'intake/main.c', 'intake/source.c',
  dependencies: [protocol, jansson, dependency('libcrypto')], install: true, install_dir: helper_dir)

executable('allotd',
  'daemon/arrays.c', 'daemon/bitstreams.c', 'daemon/blame.c', 'daemon/bookings.c', 'daemon/callers.c',
  'daemon/check.c', 'daemon/chores.c', 'daemon/confine.c', 'daemon/dates.c', 'daemon/delegation.c', 'daemon/dependencies.c',
  'daemon/health.c', 'daemon/history.c', 'daemon/history_methods.c', 'daemon/hooks.c', 'daemon/hotplug.c',
  'daemon/idle.c', 'daemon/instance.c', 'daemon/intake.c', 'daemon/inventory.c', 'daemon/job_filter.c',
  'daemon/jobs.c', 'daemon/launch.c', 'daemon/lease.c', 'daemon/lifecycle.c', 'daemon/logins.c', 'daemon/logs.c',
  'daemon/lookout.c', 'daemon/main.c', 'daemon/manager.c', 'daemon/merge.c', 'daemon/methods_jobs.c', 'daemon/methods_list.c',
  'daemon/methods_machine.c', 'daemon/methods_pools.c',
  'daemon/methods_queues.c', 'daemon/methods_retry.c', 'daemon/methods_sessions.c',
  'daemon/methods_submit.c', 'daemon/methods_update.c', 'daemon/methods_yarn.c', 'daemon/numa.c',
  'daemon/outsiders.c', 'daemon/overuse.c', 'daemon/parameters.c', 'daemon/peer.c', 'daemon/pools.c',
  'daemon/preempt.c', 'daemon/programming.c', 'daemon/queues.c', 'daemon/recovery.c', 'daemon/retention.c',
  'daemon/runtime_spec.c',
  'daemon/loads.c', 'daemon/room.c',
  'daemon/server.c', 'daemon/service.c', 'daemon/shares.c', 'daemon/shims.c', 'daemon/submission.c',
  'daemon/supervise.c', 'daemon/turn.c', 'daemon/views.c', 'daemon/watchers.c', 'isolate/scope.c', 'isolate/slice.c',
  'store/database.c', 'store/history_removal.c', 'store/history_runs.c', 'store/history_totals.c', 'store/job_rows.c',
  'store/jobs.c', 'store/machine.c', 'store/mark.c', 'store/reserve.c', 'store/soundness.c', 'store/usage.c',
  dependencies: [config, policy, protocol, isolate, plugin_driver, hwloc, jansson, sqlite, systemd, dependency('threads')],
  install: true, install_dir: 'sbin')
