nvml_sources = files('description.c', 'events.c', 'nvml.c')
nvml_includes = [public_headers, include_directories('../../plugins')]

shared_library('nvidia-ml', nvml_sources, soversion: '1', include_directories: nvml_includes)
shared_module('old-nvidia-ml', nvml_sources, c_args: '-DOLD_DRIVER', include_directories: nvml_includes)
