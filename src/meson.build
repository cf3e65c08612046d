internal_headers = [public_headers, include_directories('.')]

jansson = dependency('jansson', version: '>= 2.13')
smartcols = dependency('smartcols')
sqlite = dependency('sqlite3')
systemd = dependency('libsystemd', version: '>= 249')
yaml = dependency('yaml-0.1')

# Each layer may use only those above it in this file. They are archives, so a program gets only what it calls.
base = declare_dependency(
  include_directories: internal_headers,
  link_with: static_library('base',
    'base/alloc.c', 'base/buffer.c', 'base/error.c', 'base/file.c', 'base/places.c', 'base/socket.c',
    'base/spawn.c', 'base/text.c', 'base/units.c',
    include_directories: internal_headers))

model = declare_dependency(
  dependencies: base,
  link_with: static_library('model',
    'model/job.c', 'model/machine.c', 'model/resource.c', 'model/state.c',
    dependencies: base))

policy = declare_dependency(
  dependencies: model,
  link_with: static_library('policy', 'ledger/ledger.c', 'sched/explain.c', 'sched/queue.c', dependencies: model))

protocol = declare_dependency(
  dependencies: [model, jansson],
  link_with: static_library('protocol',
    'protocol/errors.c', 'protocol/json.c', 'protocol/stream.c',
    dependencies: [model, jansson]))

isolate = declare_dependency(
  dependencies: model,
  link_with: static_library('isolate',
    'isolate/cgroup.c', 'isolate/filter.c', 'isolate/job_cgroup.c', 'isolate/tree.c',
    dependencies: model))

client = static_library('client',
  'client/client.c', 'client/convert.c', 'client/foreground.c', 'client/jobs.c',
  dependencies: protocol)

liballot = shared_library('allot', link_whole: client, dependencies: protocol, version: '1.0.0', install: true)
import('pkgconfig').generate(
  name: 'allot', description: 'Run jobs on a machine\'s devices, or hold devices, through allot',
  libraries: ['-L${libdir}', '-lallot'])
install_headers('../include/allot/allot.h', '../include/allot/error.h', '../include/allot/plugin.h', subdir: 'allot')
install_data('protocol/io.allot.varlink', install_dir: get_option('datadir') / 'allot')

executable('allot',
  'cli/connect.c', 'cli/control.c', 'cli/jobs.c', 'cli/logs.c', 'cli/machine.c', 'cli/main.c', 'cli/request.c',
  'cli/run.c', 'cli/table.c', 'cli/terminal.c',
  link_with: client, dependencies: [protocol, smartcols], install: true, install_dir: 'bin')

executable('allot-shim',
  'shim/descendants.c', 'shim/launch.c', 'shim/main.c', 'shim/watch.c',
  dependencies: isolate, install: true, install_dir: helper_dir)

executable('allot-plugin-host',
  'plugin-host/collect.c', 'plugin-host/main.c',
  dependencies: [protocol, dl], install: true, install_dir: helper_dir)

# The assembler includes this file unseen by the compiler, so its hash is what makes a change rebuild the daemon.
interface_hash = import('fs').hash('protocol/io.allot.varlink', 'sha1')

executable('allotd',
  'config/config.c', 'config/document.c',
  'store/database.c', 'store/jobs.c', 'store/machine.c',
  'isolate/scope.c',
  'daemon/callers.c', 'daemon/check.c', 'daemon/confine.c', 'daemon/events.c', 'daemon/hooks.c',
  'daemon/instance.c', 'daemon/inventory.c', 'daemon/jobs.c', 'daemon/launch.c', 'daemon/lease.c',
  'daemon/lifecycle.c', 'daemon/main.c', 'daemon/methods_jobs.c', 'daemon/methods_machine.c',
  'daemon/methods_submit.c', 'daemon/methods_update.c', 'daemon/parameters.c', 'daemon/peer.c', 'daemon/plugin.c',
  'daemon/recovery.c', 'daemon/server.c', 'daemon/service.c', 'daemon/shims.c', 'daemon/supervise.c',
  'daemon/turn.c', 'daemon/views.c',
  c_args: ['-DINTERFACE_FILE="@0@"'.format(meson.current_source_dir() / 'protocol/io.allot.varlink'),
           '-DINTERFACE_HASH=' + interface_hash],
  dependencies: [policy, protocol, isolate, sqlite, systemd, yaml], install: true, install_dir: 'sbin')
