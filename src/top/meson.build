executable('allot-top',
  'devices.c', 'feed.c', 'frame.c', 'grid.c', 'jobs.c', 'main.c', 'panels.c', 'queues.c', 'screen.c', 'view.c',
  '../cli/table.c',
  link_with: cli, dependencies: [protocol, jansson, smartcols, dependency('ncursesw')],
  install: true, install_dir: helper_dir)
