shared_module('amd', 'environment.c', 'errors.c', 'kfd.c', 'plugin.c', 'report.c', 'users.c',
  name_prefix: '',
  dependencies: plugin_common,
  install: true,
  install_dir: plugin_dir)
