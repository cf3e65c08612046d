shared_module('nvidia',
  'capabilities.c', 'container.c', 'describe.c', 'environment.c', 'events.c', 'facts.c', 'guards.c', 'health.c',
  'inventory.c', 'links.c', 'mig.c', 'nvml.c', 'plugin.c', 'probe.c', 'selection.c', 'settings.c', 'task.c',
  'usage.c', 'wiring.c',
  name_prefix: '',
  dependencies: [plugin_common, dl, dependency('threads')],
  # Its threads last as long as the process, and need code to return to.
  link_args: '-Wl,-z,nodelete',
  install: true,
  install_dir: plugin_dir)
