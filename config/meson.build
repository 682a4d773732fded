config_sources = files(
  'config.c',
  'document.c',
  'locate.c',
  'service_keys.c',
  'spelling.c',
  'value.c',
)

config = declare_dependency(
  link_with: static_library('config', config_sources,
    dependencies: [common, dependency('yaml-0.1')]),
  dependencies: common)

install_data('example.yaml', install_dir: get_option('datadir') / 'doc' / 'numadrain')
