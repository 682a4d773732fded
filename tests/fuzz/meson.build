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

# Each row builds fuzz_NAME.c, whose inputs are in corpus/NAME.
fuzz_targets = {
  'collector': [collector],
  'config': [config],
  'journal': [recover, dependency('json-c')],
  'relayd': [relayd_sink],
  'ring': [recover, lttng_source],
  'sessiond': [lttng_source],
  'spool': [relay_sink],
  'trace_dat': [reader, dependency('json-c')],
}

foreach name, dependencies : fuzz_targets
  program = executable('fuzz_' + name, 'fuzz_' + name + '.c',
    objects: name == 'trace_dat' ? cat_formats : [],
    link_with: support,
    link_args: fuzzing ? '-fsanitize=fuzzer' : [],
    dependencies: dependencies)
  if not fuzzing
    test('fuzz_' + name, program, args: meson.current_source_dir() / 'corpus' / name,
      suite: 'fuzz')
  endif
endforeach
