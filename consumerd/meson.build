# Each folder includes only those before it. scripts/check-includes has the table.
sources = []
subdir('formats')
subdir('decode')
subdir('engine')
subdir('sources')
subdir('sinks')
subdir('archive')
subdir('net')
subdir('keeper')
subdir('service')
subdir('tools')
subdir('cli')

libraries = [
  config,
  dependency('babeltrace2'),
  dependency('gnutls'),
  dependency('liblz4'),
  dependency('libmicrohttpd'),
  dependency('libsystemd'),
  dependency('libtraceevent', include_type: 'system'),
  dependency('libtracefs', include_type: 'system'),
  dependency('liburcu'),
  dependency('liburing'),
  dependency('libxxhash'),
  dependency('libzstd'),
  dependency('lttng-ctl'),
  dependency('lttng-ust-ctl', version: ['>= 2.13', '< 2.14']),
  dependency('mount'),
  dependency('numa'),
  dependency('uuid'),
  dependency('zlib'),
  # liblttng-ust-ctl needs liburcu and does not say so, so the linker would drop it.
  declare_dependency(link_args: ['-Wl,--push-state,--no-as-needed,-lurcu,--pop-state']),
]

# All but main(), so that tests can link any part.
consumerd = declare_dependency(
  link_with: static_library('consumerd', sources, dependencies: libraries),
  dependencies: libraries)

numadrain = executable('numadrain', 'cli/main.c', dependencies: consumerd, install: true)

installed_headers = include_directories('include')
install_headers('include/numadrain/fire.h', subdir: 'numadrain')
