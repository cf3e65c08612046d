protoc = find_program('protoc-c')
protobuf = dependency('libprotobuf-c')

messages = []
foreach api : ['deviceplugin', 'podresources']
  messages += custom_target(api, input: api + '.proto', output: ['@BASENAME@.pb-c.c', '@BASENAME@.pb-c.h'],
    command: [protoc, '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'])
endforeach
