executable('allot-complete', 'help.c', 'main.c', 'offers.c', 'values.c',
  link_with: client, dependencies: [protocol, jansson], install: true, install_dir: helper_dir)
