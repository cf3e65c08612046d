project('allot', 'c',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  default_options: ['warning_level=2', 'buildtype=release', 'b_ndebug=false', 'libdir=lib'])

cc = meson.get_compiler('c')
if not cc.version().version_compare(cc.get_id() == 'clang' ? '>= 22' : '>= 16')
  error('allot is C23, and needs GCC 16 or Clang 22; set CC to choose one')
endif
# The kernel refuses a union with stray bytes, and structs are sent whole to other users' processes.
add_project_arguments(cc.get_supported_arguments('-fzero-init-padding-bits=all'), language: 'c')
add_project_arguments(
  '-std=gnu23',
  '-D_GNU_SOURCE',
  '-DALLOT_VERSION="@0@"'.format(meson.project_version()),
  '-fvisibility=hidden',
  '-fstack-protector-strong',
  '-ffunction-sections',
  '-Wshadow', '-Wformat=2', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
  '-Wno-unused-parameter', '-Wno-missing-field-initializers', '-Wno-format-nonliteral',
  language: 'c')
add_project_link_arguments('-Wl,--build-id,--gc-sections,-z,relro,-z,now', language: 'c')

# The programs find each other by these paths from their own, so an installed tree can be moved.
helper_dir = 'libexec/allot'
plugin_dir = helper_dir / 'plugins'
unit_dir = 'lib/systemd/system'

public_headers = include_directories('include')
dl = cc.find_library('dl', required: false)

subdir('src')
subdir('plugins')
subdir('engines/yarn')
subdir('engines/kubernetes')
subdir('completions')
subdir('docs/man')
subdir('packaging')
if get_option('tests')
  subdir('tests')
endif
