common_sources = files(
  'cpuset.c',
  'directory.c',
  'error.c',
  'identity.c',
  'log.c',
  'log_queue.c',
  'socket.c',
  'tcp.c',
  'thread.c',
  'units.c',
)

common = declare_dependency(
  link_with: static_library('common', common_sources, include_directories: top),
  include_directories: top,
  dependencies: threads)
