# A project of its own, which builds against the installed tree as any user of liballot would.
project('allot-bench', 'c',
  meson_version: '>= 0.61',
  default_options: ['warning_level=2', 'buildtype=release'])

add_project_arguments('-std=gnu23', '-D_GNU_SOURCE', language: 'c')

executable('can-open', '../../tests/tools/can-open.c')
executable('floor', 'floor.c')
executable('stamp', 'stamp.c')
executable('time-commands', 'time-commands.c')
executable('time-library', 'time-library.c', dependencies: dependency('allot'))

# The scheduler is not installed, so this one takes the archives from the build that holds this folder.
cc = meson.get_compiler('c')
scheduler = [cc.find_library('m')]
archives = [meson.current_build_dir() / '../src', meson.current_build_dir() / '../src/placement']
foreach layer : ['policy', 'placement', 'model', 'base']
  scheduler += cc.find_library(layer, dirs: archives, static: true)
endforeach
executable('time-scheduler', 'time-scheduler.c',
  include_directories: ['../../include', '../../src'], dependencies: scheduler,
  c_args: '-Wno-missing-field-initializers')
executable('time-placement', 'time-placement.c',
  include_directories: ['../../include', '../../src'], dependencies: scheduler)
executable('play-cards', 'play-cards.c',
  include_directories: ['../../include', '../../src'], dependencies: scheduler,
  c_args: '-Wno-missing-field-initializers')
