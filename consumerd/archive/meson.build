sources += files(
  'archive.c',
  'archived_chunk.c',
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
