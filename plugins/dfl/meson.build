shared_module('dfl', 'gbs.c', 'plugin.c', 'ports.c',
  name_prefix: '', dependencies: [fpga_common, jansson], install: true, install_dir: plugin_dir)
