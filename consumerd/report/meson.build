report_sources = files(
  'account.c',
  'advice.c',
  'advice_text.c',
  'chart.c',
  'event_size.c',
  'html.c',
  'input.c',
  'journal.c',
  'json.c',
  'list.c',
  'metadata.c',
  'names.c',
  'pace.c',
  'packets.c',
  'ranking.c',
  'report.c',
  'shortage.c',
  'survey.c',
  'text.c',
  'timeline.c',
  'walk.c',
  'warnings.c',
  'words.c',
)

report = declare_dependency(
  link_with: static_library('report', report_sources, dependencies: [engine, dependency('json-c')]),
  dependencies: common)
