archive_sources = files(
  'archive.c',
  'archived_folder.c',
  'backlog.c',
  'chunk_paths.c',
  'contents.c',
  'destination.c',
  'queue.c',
  'rclone.c',
  'remote_path.c',
  'staging.c',
  'transfer.c',
  'upload.c',
)

archive_dependencies = [file_sink, dependency('json-c'), dependency('uuid')]

archive = declare_dependency(
  link_with: static_library('archive', archive_sources, dependencies: archive_dependencies),
  dependencies: archive_dependencies)
