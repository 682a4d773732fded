service_sources = files(
  'attachment.c',
  'consumer_role.c',
  'control_client.c',
  'control_socket.c',
  'drop_in.c',
  'ftrace_output.c',
  'host.c',
  'metrics.c',
  'metrics_text.c',
  'outputs.c',
  'process.c',
  'quota.c',
  'reload.c',
  'status_json.c',
  'visitor.c',
  'watchdog.c',
)

service_dependencies = [
  dependency('json-c'),
  dependency('libmicrohttpd'),
  dependency('libsystemd'),
  dependency('uuid'),
]
