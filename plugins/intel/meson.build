shared_module('intel', 'clients.c', 'intel.c',
  name_prefix: '',
  dependencies: plugin_common,
  install: true,
  install_dir: plugin_dir)
