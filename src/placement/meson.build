placement = declare_dependency(
  dependencies: base,
  link_with: static_library('placement', 'placement.c', dependencies: base))
