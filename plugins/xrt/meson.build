shared_module('xrt', 'cards.c', 'plugin.c', 'xclbin.c',
  name_prefix: '', dependencies: fpga_common, install: true, install_dir: plugin_dir)
