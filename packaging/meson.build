foreach unit : ['allotd.service', 'allot-web.service']
  configure_file(input: 'systemd' / unit + '.in', output: unit, configuration: {'prefix': get_option('prefix')},
    install_dir: unit_dir)
endforeach
install_data('systemd/allotd.socket', install_dir: unit_dir)

# A package also puts it in /etc/allot. Doing so here would stop users from getting private daemons.
install_data('config.yaml', install_dir: get_option('datadir') / 'allot')
