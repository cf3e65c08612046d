placement = declare_dependency(
  dependencies: base,
  link_with: static_library('placement', 'branch.c', 'climb.c', 'groups.c', 'halves.c', 'placement.c',
    dependencies: base))
