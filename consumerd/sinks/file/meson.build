file_sink_sources = files(
  'chores.c',
  'file_folder.c',
  'file_sink.c',
  'route.c',
  'series.c',
)

file_sink = declare_dependency(
  link_with: static_library('file_sink', file_sink_sources, dependencies: engine),
  dependencies: engine)
