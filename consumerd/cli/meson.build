cli_sources = files(
  'check.c',
  'main.c',
  'plan_json.c',
  'plan_print.c',
)

cli_dependencies = [
  dependency('json-c'),
]
