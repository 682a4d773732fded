dat_sources = files(
  'description.c',
  'head.c',
  'join.c',
  'page.c',
  'records.c',
  'regions.c',
  'table.c',
  'task_names.c',
)

dat = declare_dependency(
  link_with: static_library('dat', dat_sources, dependencies: common),
  dependencies: common)
