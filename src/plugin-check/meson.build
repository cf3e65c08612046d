executable('allot-plugin-check', 'arguments.c', 'devices.c', 'grants.c', 'main.c', 'subject.c', 'verdict.c',
  link_with: cli, dependencies: [plugin_driver, jansson], install: true, install_dir: helper_dir)
