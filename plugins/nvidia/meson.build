shared_module('nvidia',
  'drm.c', 'environment.c', 'inventory.c', 'nvml.c', 'plugin.c', 'probe.c', 'report.c', 'settings.c',
  name_prefix: '',
  include_directories: public_headers,
  dependencies: [dl, dependency('threads')],
  # A probe that is stuck in the driver outlives `close`, and still needs code to return to.
  link_args: '-Wl,-z,nodelete',
  install: true,
  install_dir: plugin_dir)
