sources += files(
  'decoder.c',
  'graph.c',
)
