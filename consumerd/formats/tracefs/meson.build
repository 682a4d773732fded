tracefs_formats_sources = files(
  'clock.c',
  'event_format.c',
  'print_format.c',
)

tracefs_formats = declare_dependency(
  link_with: static_library('tracefs_formats', tracefs_formats_sources, dependencies: common),
  dependencies: common)
