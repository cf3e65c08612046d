cmocka = dependency('cmocka')

foreach name : ['bytes', 'quantities']
  test(name, executable('test-' + name, name + '.c', dependencies: [policy, protocol, jansson, cmocka]))
endforeach
