scdoc = find_program('scdoc')

foreach page : [['allot', '1'], ['allot.yaml', '5'], ['allotd', '8'], ['allot-kubernetes', '8']]
  name = '.'.join(page)
  custom_target(name, input: name + '.scd', output: name, command: scdoc, feed: true, capture: true,
    install: true, install_dir: get_option('mandir') / 'man' + page[1])
endforeach

install_subdir('..', strip_directory: true, exclude_directories: ['man'], install_dir: get_option('datadir') / 'doc/allot')
