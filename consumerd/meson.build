subdir('formats')
subdir('engine')
subdir('dat')
subdir('sinks/file')
subdir('sinks/relayd')
subdir('sources/lttng')
subdir('sources/ftrace')
subdir('archive')
subdir('sinks/relay')
subdir('collector')
subdir('report')
subdir('reader')
subdir('recover')
subdir('service')
subdir('cli')

numadrain = executable('numadrain', cli_sources, service_sources,
  dependencies: [archive, collector, relay_sink, relayd_sink,
                 engine, file_sink, ftrace_source, lttng_source, service_dependencies,
                 cli_dependencies],
  install: true)

installed_headers = include_directories('include')
install_headers('include/numadrain/fire.h', subdir: 'numadrain')
