executable('can-open', 'can-open.c')
executable('kill-at-call', 'kill-at-call.c')

shared_module('scripted', 'scripted-plugin.c', name_prefix: '', include_directories: public_headers)
shared_module('wrong-abi', 'scripted-plugin.c',
  name_prefix: '', include_directories: public_headers, c_args: '-DCLAIMED_ABI=999')
shared_module('faulty', 'faulty-plugin.c', name_prefix: '', include_directories: public_headers)
