common_sources = files(
  'child.c',
  'cpuset.c',
  'directory.c',
  'error.c',
  'file.c',
  'identity.c',
  'json.c',
  'list.c',
  'log.c',
  'log_queue.c',
  'printable.c',
  'socket.c',
  'tcp.c',
  'temporary.c',
  'thread.c',
  'tree.c',
  'units.c',
)

common_dependencies = [
  dependency('json-c', version: '>= 0.16'),
  meson.get_compiler('c').find_library('unistring', has_headers: 'unistr.h'),
  threads,
]

common = declare_dependency(
  link_with: static_library('common', common_sources, include_directories: top,
    dependencies: common_dependencies),
  include_directories: top,
  dependencies: common_dependencies)
