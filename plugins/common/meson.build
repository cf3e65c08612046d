# What the bundled plugins share. Each links its own copy, and reaches allot only through the public header.
plugin_common = declare_dependency(
  dependencies: base,
  include_directories: include_directories('..'),
  link_with: static_library('plugin-common', 'pci.c', 'report.c', 'settings.c', 'sysfs.c',
    dependencies: base, include_directories: include_directories('..')))

fpga_common = declare_dependency(
  dependencies: plugin_common,
  link_with: static_library('fpga-common', 'bitstream.c', 'fpga.c', 'vfio.c', dependencies: plugin_common))
