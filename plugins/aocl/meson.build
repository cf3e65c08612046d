shared_module('aocl', 'cards.c', 'diagnose.c', 'nodes.c', 'plugin.c', 'survey.c',
  name_prefix: '', dependencies: fpga_common, install: true, install_dir: plugin_dir)
