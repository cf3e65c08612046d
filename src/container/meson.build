executable('allot-container', 'engine.c', 'main.c',
  link_with: client, dependencies: [protocol, jansson], install: true, install_dir: helper_dir)

# It runs among an image's libraries, or none. So it is always static, which sanitizers cannot be.
executable('allot-gate', 'gate.c',
  '../base/alloc.c', '../base/buffer.c', '../base/file.c', '../base/socket.c', '../base/text.c',
  include_directories: internal_headers, c_args: '-fno-sanitize=all', link_args: ['-fno-sanitize=all', '-static-pie'],
  pie: true, install: true, install_dir: helper_dir)
