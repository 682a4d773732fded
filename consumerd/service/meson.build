service_sources = files(
  'control_client.c',
  'drop_in.c',
)
