executable('can-open', 'can-open.c')
