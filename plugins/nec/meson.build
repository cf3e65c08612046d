shared_module('nec', 'plugin.c', 'script.c', 'sysfs.c',
  name_prefix: '',
  dependencies: plugin_common,
  install: true,
  install_dir: plugin_dir)
