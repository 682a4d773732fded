sources += files(
  'keeper.c',
  'relay.c',
)
