reader_sources = files(
  'clocks.c',
  'event.c',
  'find.c',
  'ftrace/addresses.c',
  'ftrace/descriptions.c',
  'ftrace/file.c',
  'ftrace/follow.c',
  'ftrace/follow_cpu.c',
  'ftrace/formats.c',
  'ftrace/layout.c',
  'ftrace/pages.c',
  'ftrace/recording.c',
  'ftrace/repeats.c',
  'ftrace/salvage.c',
  'ftrace/scanner.c',
  'ftrace/tasks.c',
  'ftrace/unfinished.c',
  'inputs.c',
  'lttng/folder.c',
  'lttng/graph.c',
  'lttng/live.c',
  'lttng/messages.c',
  'lttng/stand_in.c',
  'lttng/trace.c',
  'merge.c',
  'reading.c',
  'selection.c',
)

reader_dependencies = [
  dat,
  report,
  tracefs_formats,
  dependency('babeltrace2'),
  dependency('libxxhash'),
  dependency('libzstd'),
  dependency('zlib'),
]

reader = declare_dependency(
  link_with: static_library('reader', reader_sources, dependencies: [engine, reader_dependencies]),
  dependencies: reader_dependencies)
