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
    dependencies: [common, dependency('yaml-0.1', version: '>= 0.2.5')]),
  dependencies: common)

docdir = get_option('prefix') / get_option('datadir') / 'doc' / 'numadrain'
datadir = get_option('prefix') / get_option('datadir') / 'numadrain'
install_data('example.yaml', install_dir: docdir)
install_data('../scripts/make-certificates', 'prometheus-rules.yaml', 'grafana-dashboard.json',
  install_dir: datadir)
install_data('../scripts/completion.sh', rename: 'numadrain',
  install_dir: get_option('datadir') / 'bash-completion' / 'completions')

# None takes effect until the administrator enables or runs it.
paths = {'BINDIR': get_option('prefix') / get_option('bindir'), 'DATADIR': datadir,
         'DOCDIR': docdir}
foreach name, folder : {
  'numadrain.service': 'lib/systemd/system',
  'numadrain-collect.service': 'lib/systemd/system',
  'lttng-sessiond.conf': datadir,
  'numadrain-switch': get_option('sbindir'),
}
  configure_file(input: name + '.in', output: name, configuration: paths, install_dir: folder)
endforeach
