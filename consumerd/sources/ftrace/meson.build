ftrace_source_sources = files(
  'access.c',
  'audit.c',
  'batch.c',
  'cancels.c',
  'chunk.c',
  'describe.c',
  'events.c',
  'field.c',
  'follow.c',
  'histogram.c',
  'instance.c',
  'ledger.c',
  'namer.c',
  'node.c',
  'outlet.c',
  'pairing.c',
  'probe.c',
  'recent_tasks.c',
  'reclaim.c',
  'snapshot.c',
  'source.c',
  'tap.c',
  'trigger.c',
  'tripwire.c',
  'watchman.c',
)

ftrace_source_dependencies = [
  dat,
  engine,
  tracefs_formats,
  dependency('libtraceevent', include_type: 'system'),
  dependency('libtracefs', include_type: 'system'),
]

ftrace_source = declare_dependency(
  link_with: static_library('ftrace_source', ftrace_source_sources,
                            dependencies: ftrace_source_dependencies),
  dependencies: ftrace_source_dependencies)
