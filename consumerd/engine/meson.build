plan_sources = files(
  'plan.c',
)

plan_dependencies = [
  config,
  dependency('numa'),
]
