datadir = get_option('datadir')
install_data('allot.bash', rename: 'allot', install_dir: datadir / 'bash-completion/completions')
install_data('allot.zsh', rename: '_allot', install_dir: datadir / 'zsh/site-functions')
install_data('allot.fish', install_dir: datadir / 'fish/vendor_completions.d')
