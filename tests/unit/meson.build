cmocka = dependency('cmocka', required: false, disabler: true)

unit_tests = [
  'archive_queue',
  'batch',
  'batching',
  'child',
  'config',
  'cpuset',
  'ctf',
  'file_sink',
  'guard',
  'history',
  'io_uring',
  'journal',
  'keeper',
  'validator',
  'log_queue',
  'merge',
  'namer',
  'pairing',
  'plan',
  'priority',
  'probe',
  'report',
  'reserve',
  'resource_limits',
  'rings',
  'status_formats',
  'storage',
  'temporary',
  'thread_state',
  'timers',
  'units',
]

unit_dependencies = [cmocka, consumerd]
unit_support = static_library('unit_support', 'made_trace.c', 'scratch.c', 'source.c',
  dependencies: unit_dependencies)

foreach name : unit_tests
  program = executable('test_' + name, 'test_' + name + '.c',
    c_args: '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
    link_with: unit_support,
    dependencies: unit_dependencies)
  # Under qemu-user, /proc shows the emulator's threads and system calls.
  if name != 'thread_state' or not meson.is_cross_build()
    test(name, program, suite: 'unit')
  endif
endforeach

subdir('faults')
subdir('stepped')
