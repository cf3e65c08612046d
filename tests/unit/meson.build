cmocka = dependency('cmocka')

foreach name : ['bytes', 'quantities', 'queue']
  test(name, executable('test-' + name, name + '.c', dependencies: [policy, protocol, jansson, cmocka]))
endforeach
