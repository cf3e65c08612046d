subdir('standins')
subdir('tools')
subdir('unit')
