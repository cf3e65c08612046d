simulate = declare_dependency(
  dependencies: [policy, protocol, cc.find_library('csv', has_headers: ['csv.h'])],
  link_with: static_library('simulate',
    'cells.c', 'columns.c', 'history.c', 'outcome.c', 'rows.c', 'size.c', 'trace.c', 'workload.c',
    dependencies: [policy, protocol]))
