subdir('cli')

numadrain = executable('numadrain', cli_sources,
  dependencies: [config, cli_dependencies],
  install: true)
