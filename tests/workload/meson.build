lttng_ust = dependency('lttng-ust', required: false, disabler: true)
lttng_ctl = dependency('lttng-ctl', required: false, disabler: true)
seccomp = dependency('libseccomp', required: false, disabler: true)

# The sanitizers are for numadrain. These run in, or link to, code that is built without them.
plain = ['b_sanitize=none']

emit = executable('emit', 'emit.c', 'mishap.c', common_sources, include_directories: top,
  dependencies: [common_dependencies, lttng_ust], override_options: plain)

executable('await-condition', 'await-condition.c', dependencies: lttng_ctl,
  override_options: plain)
executable('fire', 'fire.c', include_directories: [top, installed_headers],
  dependencies: lttng_ust, override_options: plain)
executable('cycle', '../../docs/examples/cycle.c', include_directories: installed_headers,
  override_options: plain)
executable('deny', 'deny.c', dependencies: seccomp, override_options: plain)
executable('periodic', 'periodic.c', include_directories: top, override_options: plain)
executable('write-loop', 'write-loop.c', include_directories: top,
  dependencies: dependency('liburing'), override_options: plain)

foreach name, needs : {'report-exit': [], 'kill-at': [], 'poison-ring': [],
                       'still-clock': lttng_ust, 'chosen-cpu': lttng_ust}
  shared_module(name, name + '.c', name_prefix: '', dependencies: needs, override_options: plain)
endforeach

executable('other-dialect', 'other-dialect.c',
  objects: numadrain.extract_objects('cli/main.c'), dependencies: consumerd)
