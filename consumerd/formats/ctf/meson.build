ctf_sources = files(
  'packet_header.c',
)

ctf = declare_dependency(
  link_with: static_library('ctf', ctf_sources, dependencies: common),
  dependencies: common)
