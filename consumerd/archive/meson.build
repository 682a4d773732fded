archive_sources = files(
  'archive.c',
  'archived_folder.c',
  'backlog.c',
  'chunk_paths.c',
  'contents.c',
  'queue.c',
  'rclone.c',
  'remote_path.c',
  'staging.c',
  'transfer.c',
  'upload.c',
)

archive = declare_dependency(sources: archive_sources,
  dependencies: [engine, dependency('json-c'), dependency('uuid'),
                 meson.get_compiler('c').find_library('unistring')])
