subdir('static')
subdir('nvidia')
