cli_sources = files(
  'cat.c',
  'cat/chrome.c',
  'cat/json.c',
  'cat/jsonl.c',
  'cat/options.c',
  'cat/output.c',
  'cat/text.c',
  'check.c',
  'gather.c',
  'gather/move.c',
  'consumer.c',
  'main.c',
  'plan_json.c',
  'plan_print.c',
  'prune.c',
  'prune/links.c',
  'prune/survey.c',
  'prune/verdict.c',
  'record.c',
  'recover.c',
  'report.c',
  'run.c',
  'status.c',
  'status/columns.c',
  'status/print.c',
  'status/sample.c',
  'usage.c',
)

subdir('record')

cli_dependencies = [
  dependency('json-c'),
  dependency('lttng-ctl'),
  reader,
  recover,
  report,
]
