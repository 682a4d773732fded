service_sources = files(
  'drop_in.c',
)
