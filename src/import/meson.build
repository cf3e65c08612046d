import_dependencies = [model, dependency('expat', version: '>= 2.4'), yaml, cc.find_library('m', required: false)]

import_yarn = declare_dependency(
  dependencies: import_dependencies,
  link_with: static_library('import_yarn',
    'access.c', 'capacity.c', 'fit.c', 'leftovers.c', 'limits.c', 'mappings.c', 'output.c', 'resources.c',
    'settings.c', 'tree.c', 'validate.c', 'xml.c', 'yarn.c',
    dependencies: import_dependencies))
