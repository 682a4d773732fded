cmocka = dependency('cmocka', required: false, disabler: true)

# Each row builds test_NAME.c with the sources it lists.
unit_tests = {
  'batch': [],
  'batching': ['../../consumerd/sources/lttng/batching.c'],
  'child': [],
  'config': ['scratch.c'],
  'cpuset': [],
  'ctf': [],
  'file_sink': ['scratch.c'],
  'guard': ['../../consumerd/sources/lttng/ust/guard.c'],
  'history': [],
  'io_uring': ['scratch.c'],
  'log_queue': [],
  'namer': [],
  'pairing': [],
  'plan': ['scratch.c', '../../consumerd/cli/plan_print.c',
           '../../consumerd/service/control_client.c'],
  'priority': [],
  'probe': [],
  'sighting': ['../../consumerd/sources/lttng/stall/proc.c',
               '../../consumerd/sources/lttng/stall/sighting.c'],
  'status_formats': ['../../consumerd/service/metrics_text.c',
                     '../../consumerd/service/json.c',
                     '../../consumerd/service/status_json.c'],
  'storage': ['scratch.c'],
  'reserve': [],
  'rings': ['../../consumerd/cli/record/rings.c'],
  'room': ['scratch.c'],
  'temporary': ['scratch.c'],
  'timers': [],
  'units': [],
}

unit_dependencies = [
  cmocka,
  file_sink,
  ftrace_source,
  service_dependencies,
]

foreach name, sources : unit_tests
  program = executable('test_' + name, 'test_' + name + '.c', sources,
    c_args: '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
    dependencies: unit_dependencies)
  # Under qemu-user, /proc shows the emulator's threads and system calls.
  if name != 'sighting' or not meson.is_cross_build()
    test(name, program, suite: 'unit')
  endif
endforeach

subdir('faults')
