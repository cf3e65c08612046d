yarn_common = declare_dependency(
  include_directories: '.', dependencies: protocol,
  link_with: static_library('yarn-common',
    'common/call.c', 'common/cfg.c', 'common/daemon.c', 'common/modules.c',
    link_with: client, dependencies: protocol))

# Static, since a NodeManager runs it some ten times for each container.
executable('allot-yarn-executor', 'executor/cgroups.c', 'executor/main.c',
  dependencies: [yarn_common, dependency('jansson', static: is_static), quick_start],
  pie: true, install: true, install_dir: helper_dir)

executable('allot-yarn-agent',
  'agent/accounts.c', 'agent/files.c', 'agent/main.c', 'agent/notes.c', 'agent/paths.c', 'agent/run.c',
  'agent/workspace.c',
  dependencies: [yarn_common, jansson], install: true, install_dir: helper_dir)

executable('allot-yarn', 'command/main.c', 'command/plugin.c', 'command/setup.c',
  link_with: cli, dependencies: [yarn_common, placement, jansson], install: true, install_dir: helper_dir)

# As source, so that allot builds without Java and the plugin fits the operator's own Hadoop.
install_data('java/AllotDevicePlugin.java', 'java/build-plugin', install_dir: get_option('datadir') / 'allot/yarn')
