shared_module('accel', 'accel.c',
  name_prefix: '',
  dependencies: plugin_common,
  install: true,
  install_dir: plugin_dir)
