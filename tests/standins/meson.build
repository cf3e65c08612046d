shared_library('nvidia-ml', 'nvml.c',
  soversion: '1',
  include_directories: [public_headers, include_directories('../../plugins')])
