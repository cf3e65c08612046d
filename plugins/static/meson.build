shared_module('static', 'matrix.c', 'static.c',
  name_prefix: '', dependencies: plugin_common, install: true, install_dir: plugin_dir)
