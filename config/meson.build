config_sources = files(
  'archive_keys.c',
  'config.c',
  'document.c',
  'flight.c',
  'flight_keys.c',
  'ftrace.c',
  'ftrace_keys.c',
  'locate.c',
  'network_keys.c',
  'service_keys.c',
  'spelling.c',
  'value.c',
)

config = declare_dependency(
  link_with: static_library('config', config_sources,
    dependencies: [common, dependency('yaml-0.1')]),
  dependencies: common)

docdir = get_option('prefix') / get_option('datadir') / 'doc' / 'numadrain'
install_data('example.yaml', install_dir: docdir)
install_subdir('../docs', install_dir: docdir, strip_directory: true)
install_data('../scripts/make-certificates', install_dir: get_option('datadir') / 'numadrain')

# None takes effect until the administrator enables or links it.
unit_paths = {'BINDIR': get_option('prefix') / get_option('bindir'), 'DOCDIR': docdir}
foreach unit : ['numadrain.service', 'numadrain-collect.service']
  configure_file(input: unit + '.in', output: unit, configuration: unit_paths,
    install_dir: 'lib/systemd/system')
endforeach
configure_file(input: 'lttng-sessiond.conf.in', output: 'lttng-sessiond.conf',
  configuration: unit_paths, install_dir: get_option('datadir') / 'numadrain')
