recover_sources = files(
  'aside.c',
  'change.c',
  'decoder.c',
  'files.c',
  'ftrace.c',
  'ftrace_copy.c',
  'holes.c',
  'index.c',
  'losses.c',
  'lttng.c',
  'marks.c',
  'mend.c',
  'metadata.c',
  'model.c',
  'names.c',
  'place.c',
  'recovery.c',
  'repair.c',
  'resumable.c',
  'ring.c',
  'ring_search.c',
  'scan.c',
  'splice.c',
  'stream_file.c',
  'streams.c',
  'survey.c',
  'tree.c',
)

recover_dependencies = [file_sink, reader, dependency('uuid')]

recover = declare_dependency(
  link_with: static_library('recover', recover_sources,
                            dependencies: [engine, recover_dependencies]),
  dependencies: recover_dependencies)
