subdir('fuzz')
subdir('standins')
subdir('tools')
subdir('unit')
