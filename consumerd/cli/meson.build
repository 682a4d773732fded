cli_sources = files(
  'check.c',
  'gather.c',
  'gather/move.c',
  'main.c',
  'plan_json.c',
  'plan_print.c',
  'record.c',
  'routed.c',
  'tree.c',
  'usage.c',
)

subdir('record')

cli_dependencies = [
  dependency('json-c'),
  dependency('lttng-ctl'),
]
