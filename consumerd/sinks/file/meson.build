file_sink_sources = files(
  'chores.c',
  'dat_folder.c',
  'dat_work.c',
  'durability.c',
  'file_folder.c',
  'file_sink.c',
  'journal.c',
  'metadata_copy.c',
  'moves.c',
  'origin.c',
  'region.c',
  'resume.c',
  'route.c',
  'routed.c',
  'series.c',
  'upkeep.c',
  'writes.c',
)

file_sink_dependencies = [dat, engine, dependency('mount')]

file_sink = declare_dependency(
  link_with: static_library('file_sink', file_sink_sources, dependencies: file_sink_dependencies),
  dependencies: file_sink_dependencies)
