export_slurm = declare_dependency(
  dependencies: [protocol, hwloc, jansson],
  link_with: static_library('export_slurm', 'selection.c', 'slurm.c', 'sockets.c',
    dependencies: [protocol, hwloc, jansson]))
