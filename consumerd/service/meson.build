service_sources = files(
  'control_client.c',
  'drop_in.c',
  'metrics_text.c',
  'printable.c',
  'status_json.c',
)

service_dependencies = [
  dependency('json-c'),
  dependency('libmicrohttpd'),
  meson.get_compiler('c').find_library('unistring', has_headers: 'unistr.h'),
]
