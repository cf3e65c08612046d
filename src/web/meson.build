embed = find_program('embed')
page = custom_target('web-page',
  input: ['page/index.html', 'page/icon.svg', 'page/style.css', 'page/main.js', 'page/dom.js', 'page/format.js',
          'page/devices.js', 'page/queues.js', 'page/timeline.js', 'page/waiting.js'],
  output: 'page.c', command: [embed, '@INPUT@'], capture: true)

executable('allot-web',
  'address.c', 'http.c', 'main.c', 'metrics.c', 'overview.c', 'privilege.c', 'source.c', 'yarn.c', page,
  '../cli/table.c',
  link_with: cli, dependencies: [protocol, jansson, smartcols, dependency('libmicrohttpd', version: '>= 0.9.71')],
  install: true, install_dir: helper_dir)
