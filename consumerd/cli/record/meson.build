cli_sources += files(
  'daemon_log.c',
  'home.c',
  'isolate.c',
  'keeper.c',
  'options.c',
  'output.c',
  'rings.c',
  'session.c',
  'sessiond.c',
  'supervise.c',
  'traced.c',
)
