cli_sources = files(
  'main.c',
  'plan_print.c',
)

cli_dependencies = [
]
