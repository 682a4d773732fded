collector_sources = files(
  'caller.c',
  'chunk_end.c',
  'collector.c',
  'inflow.c',
  'inflow_source.c',
  'intake.c',
  'metadata_copy.c',
  'share.c',
  'shelf.c',
)

collector_dependencies = [archive, file_sink, relay_sink]

collector = declare_dependency(
  link_with: static_library('collector', collector_sources, dependencies: collector_dependencies),
  dependencies: collector_dependencies)
