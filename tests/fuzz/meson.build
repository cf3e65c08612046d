# `make fuzz` links these with libFuzzer. Any other build replays the inputs that once showed a fault.
has_libfuzzer = get_option('c_args').contains('-fsanitize=fuzzer-no-link')
root = meson.project_source_root()

harness = declare_dependency(
  dependencies: [base, jansson],
  link_whole: static_library('fuzz', 'fuzz.c', 'surroundings.c', has_libfuzzer ? [] : 'replay.c', dependencies: base),
  link_args: ['-Wl,--wrap=names_find', has_libfuzzer ? '-fsanitize=fuzzer' : []])
configs = declare_dependency(sources: 'configs.c', dependencies: config)
commands = declare_dependency(link_with: cli, dependencies: protocol)
daemonless = declare_dependency(link_args: '-Wl,--wrap=cli_call')
plugins = declare_dependency(
  sources: 'plugins.c', dependencies: [fpga_common, dl],
  compile_args: '-DPLUGINS_BUILD="@0@"'.format(meson.project_build_root() / 'plugins'),
  link_args: '-rdynamic')
kubelet = declare_dependency(
  sources: messages, include_directories: '../../engines/kubernetes',
  dependencies: [protobuf, dependency('libnghttp2')])

# For each, its libraries, and the files that only programs and plugins have.
targets = {
  'config': [[configs], []],
  'containers': [[plugin_driver, kubelet], [
    'tests/fuzz/grpc_client.c', 'tests/fuzz/grpc_peer.c', 'tests/fuzz/grpc_server.c',
    'engines/kubernetes/grpc/wire.c', 'engines/kubernetes/names.c', 'src/plugin-host/cdi.c']],
  'import': [[configs, import_yarn], []],
  'internals': [[commands, daemonless, isolate, kubelet, plugin_driver, smartcols, yarn_common], [
    'tests/fuzz/flags.c', 'tests/fuzz/lifelines.c', 'tests/fuzz/proc_text.c',
    'engines/yarn/agent/accounts.c', 'engines/yarn/agent/paths.c', 'src/cli/table.c', 'src/store/mark.c']],
  'protocol': [[commands, plugin_driver, isolate], [
    'tests/fuzz/packets.c',
    'src/daemon/delegation.c', 'src/daemon/job_filter.c', 'src/daemon/parameters.c', 'src/daemon/submission.c',
    'src/shim/descendants.c', 'src/shim/launch.c', 'src/shim/sessions.c', 'src/shim/watch.c']],
  'sysfs': [[plugins, config, isolate], ['plugins/nvidia/capabilities.c']],
  'tables': [[configs, commands, simulate], []],
  'values': [[commands, smartcols], ['src/cli/table.c', 'src/cli/when.c', 'src/complete/help.c']],
  'vendors': [[plugins], [
    'plugins/aocl/diagnose.c', 'plugins/dfl/gbs.c', 'plugins/nvidia/settings.c', 'plugins/static/matrix.c',
    'plugins/xrt/xclbin.c']],
  'yarn': [[yarn_common], []],
}

fuzzers = []
foreach name, needs : targets
  sources = ['targets' / name + '.c']
  foreach path : needs[1]
    sources += root / path
  endforeach
  found = meson.current_source_dir() / 'found' / name
  replays = import('fs').is_dir(found) and not has_libfuzzer
  fuzzers += executable('fuzz-' + name, sources, dependencies: [harness, needs[0]], build_by_default: replays)
  if replays
    test('found-' + name, fuzzers[-1], args: found)
  endif
endforeach
alias_target('fuzzers', fuzzers)
