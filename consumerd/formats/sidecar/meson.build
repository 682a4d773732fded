sidecar_sources = files(
  'ending.c',
)

sidecar_dependencies = [common, dependency('json-c')]

sidecar = declare_dependency(
  link_with: static_library('sidecar', sidecar_sources, dependencies: sidecar_dependencies),
  dependencies: sidecar_dependencies)
