executable('allot-web',
  'address.c', 'http.c', 'main.c', 'metrics.c', 'overview.c', 'page.c', 'privilege.c', 'source.c', 'yarn.c',
  '../cli/table.c',
  link_with: cli, dependencies: [protocol, jansson, smartcols, dependency('libmicrohttpd', version: '>= 0.9.71')],
  install: true, install_dir: helper_dir)
