cmocka = dependency('cmocka')

foreach name : ['bytes', 'placement', 'quantities']
  test(name, executable('test-' + name, name + '.c', dependencies: [policy, protocol, jansson, cmocka]))
endforeach

world = declare_dependency(
  dependencies: [policy, cmocka],
  link_with: static_library('world', 'world.c', dependencies: [policy, cmocka]))

foreach name : ['admission', 'capacity', 'images', 'order', 'reclaim', 'selection', 'sharing', 'waiting']
  test(name, executable('test-' + name, name + '.c', dependencies: world), timeout: 300)
endforeach

test('properties',
  executable('test-properties',
    'random/check_idle.c', 'random/check_limits.c', 'random/check_reclaim.c', 'random/facts.c', 'random/generate.c',
    'random/properties.c', 'random/trial.c',
    dependencies: world),
  timeout: 0)
