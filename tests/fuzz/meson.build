# scripts/fuzz asks for libFuzzer by instrumenting the code. Any other build replays the corpus.
fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')

support = static_library('fuzz_support', 'reporting.c', 'scratch.c', 'target.c',
  fuzzing ? [] : 'replay.c',
  dependencies: [common, dependency('json-c')])

fs = import('fs')
cat_formats = []
foreach source : cli_sources
  if fs.name(fs.parent(source)) == 'cat' and fs.name(source) != 'options.c'
    cat_formats += numadrain.extract_objects(source)
  endif
endforeach

printing = declare_dependency(
  link_with: static_library('fuzz_printing', 'printing.c', objects: cat_formats,
    dependencies: [reader, dependency('json-c')]),
  dependencies: [reader, dependency('json-c')])

host = declare_dependency(sources: 'host.c')

# Each row builds fuzz_NAME.c, whose inputs are in corpus/NAME.
fuzz_targets = {
  'collector': [collector, host],
  'config': [config],
  'feed': [printing],
  'journal': [recover, reader, dependency('json-c')],
  'relayd': [relayd_sink],
  'ring': [recover, lttng_source],
  'sender': [relay_sink, host],
  'sessiond': [lttng_source],
  'spool': [relay_sink],
  'trace_dat': [printing],
}

foreach name, dependencies : fuzz_targets
  program = executable('fuzz_' + name, 'fuzz_' + name + '.c',
    c_args: '-DCORPUS="@0@"'.format(meson.current_source_dir() / 'corpus'),
    link_with: support,
    link_args: fuzzing ? '-fsanitize=fuzzer' : [],
    dependencies: dependencies)
  if not fuzzing
    test('fuzz_' + name, program, args: meson.current_source_dir() / 'corpus' / name,
      suite: 'fuzz')
  endif
endforeach
