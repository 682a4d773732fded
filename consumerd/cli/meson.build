cli_sources = files(
  'cat.c',
  'cat/chrome.c',
  'cat/json.c',
  'cat/jsonl.c',
  'cat/options.c',
  'cat/output.c',
  'cat/text.c',
  'check.c',
  'decode_packet.c',
  'gather.c',
  'consumer.c',
  'main.c',
  'plan_json.c',
  'plan_print.c',
  'prune.c',
  'record.c',
  'recover.c',
  'report.c',
  'run.c',
  'snapshot.c',
  'status.c',
  'status/columns.c',
  'status/print.c',
  'status/sample.c',
  'status/summary.c',
  'usage.c',
)

subdir('gather')
subdir('prune')
subdir('record')

cli_dependencies = [
  dependency('json-c'),
  dependency('lttng-ctl'),
  reader,
  recover,
  report,
]
