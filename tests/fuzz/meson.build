# scripts/fuzz asks for libFuzzer by instrumenting the code. Any other build replays the corpus.
fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')

support = static_library('fuzz_support', 'host.c', 'printing.c', 'reporting.c', 'scratch.c',
  'target.c', fuzzing ? [] : 'replay.c',
  dependencies: consumerd)

# Each builds fuzz_NAME.c, whose inputs are in corpus/NAME.
fuzz_targets = [
  'collector',
  'config',
  'feed',
  'journal',
  'relayd',
  'ring',
  'sender',
  'sessiond',
  'spool',
  'trace_dat',
]

foreach name : fuzz_targets
  program = executable('fuzz_' + name, 'fuzz_' + name + '.c',
    c_args: '-DCORPUS="@0@"'.format(meson.current_source_dir() / 'corpus'),
    link_with: support,
    link_args: fuzzing ? '-fsanitize=fuzzer' : [],
    dependencies: consumerd)
  if not fuzzing
    test('fuzz_' + name, program, args: meson.current_source_dir() / 'corpus' / name,
      suite: 'fuzz')
  endif
endforeach
