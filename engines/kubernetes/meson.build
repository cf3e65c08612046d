subdir('api')

executable('allot-kubernetes', messages,
  'allocate.c', 'allotd.c', 'bitstreams.c', 'claims.c', 'keeper.c', 'main.c', 'marks.c', 'names.c', 'offers.c',
  'pods.c', 'pool.c', 'service.c', 'grpc/client.c', 'grpc/server.c', 'grpc/wire.c',
  link_with: client, dependencies: [plugin_driver, placement, jansson, protobuf, dependency('libnghttp2')],
  install: true, install_dir: 'sbin')

configure_file(input: 'allot-kubernetes.service.in', output: '@BASENAME@',
  configuration: {'prefix': get_option('prefix')}, install_dir: unit_dir)
