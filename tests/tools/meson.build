executable('can-open', 'can-open.c')
executable('kill-at-call', 'kill-at-call.c')

shared_module('scripted', 'scripted-plugin.c', name_prefix: '', include_directories: public_headers)
shared_module('wrong-abi', 'scripted-plugin.c',
  name_prefix: '', include_directories: public_headers, c_args: '-DCLAIMED_ABI=999')
shared_module('faulty', 'faulty-plugin.c', name_prefix: '', include_directories: public_headers)

# Sanitizers would slow the one, which runs 100,000 times, and the other goes into programs that have none.
executable('storm-job', 'storm-job.c', override_options: ['b_sanitize=none'])
shared_module('mishaps', 'mishaps.c', name_prefix: '', override_options: ['b_sanitize=none'])
