shared_module('script', 'entry.c', 'plugin.c', 'variables.c',
  name_prefix: '', dependencies: [plugin_common, jansson], install: true, install_dir: plugin_dir)
