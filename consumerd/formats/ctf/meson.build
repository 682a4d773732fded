ctf_sources = files(
  'layout.c',
  'metadata.c',
  'packet_header.c',
  'tsdl.c',
  'walk.c',
)

ctf_dependencies = [common, dependency('uuid')]

ctf = declare_dependency(
  link_with: static_library('ctf', ctf_sources, dependencies: ctf_dependencies),
  dependencies: ctf_dependencies)
