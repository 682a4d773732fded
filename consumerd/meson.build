subdir('engine')
subdir('cli')

numadrain = executable('numadrain', cli_sources, plan_sources,
  dependencies: [config, cli_dependencies, plan_dependencies],
  install: true)
