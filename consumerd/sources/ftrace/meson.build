ftrace_source_sources = files(
  'access.c',
  'batch.c',
  'chunk.c',
  'describe.c',
  'events.c',
  'follow.c',
  'instance.c',
  'ledger.c',
  'node.c',
  'outlet.c',
  'source.c',
  'tap.c',
)

ftrace_source_dependencies = [dat, engine, dependency('libtracefs', include_type: 'system')]

ftrace_source = declare_dependency(
  link_with: static_library('ftrace_source', ftrace_source_sources,
                            dependencies: ftrace_source_dependencies),
  dependencies: ftrace_source_dependencies)
