shared_module('intel', 'intel.c',
  name_prefix: '',
  dependencies: plugin_common,
  install: true,
  install_dir: plugin_dir)
