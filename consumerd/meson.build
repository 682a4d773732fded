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

# The minimums are Debian 12's, the oldest that the tests run on.
libraries = [
  config,
  babeltrace,
  dependency('gnutls', version: '>= 3.7'),
  dependency('liblz4', version: '>= 1.9'),
  dependency('libmicrohttpd', version: '>= 0.9.75'),
  dependency('libsystemd', version: '>= 252'),
  dependency('libtraceevent', version: '>= 1.7', include_type: 'system'),
  dependency('libtracefs', version: '>= 1.6', include_type: 'system'),
  dependency('liburcu', version: '>= 0.13'),
  dependency('liburing', version: '>= 2.3'),
  dependency('libxxhash', version: '>= 0.8'),
  dependency('libzstd', version: '>= 1.5'),
  dependency('lttng-ctl', version: '>= 2.13'),
  lttng_ust_ctl,
  dependency('mount', version: '>= 2.38'),
  dependency('numa', version: '>= 2.0.16'),
  dependency('uuid', version: '>= 2.38'),
  dependency('zlib', version: '>= 1.2.13'),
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

# It goes into users' programs, which a sanitizer's runtime must not.
preload = shared_module('numadrain-record', 'preload/exec.c', 'preload/fork.c', name_prefix: '',
  include_directories: top, override_options: ['b_sanitize=none', 'b_coverage=false'],
  install: true, install_dir: get_option('libexecdir') / 'numadrain')
