shared_module('static', 'static.c',
  name_prefix: '', include_directories: public_headers, install: true, install_dir: plugin_dir)
