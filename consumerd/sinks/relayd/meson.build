relayd_sink_sources = files(
  'agenda.c',
  'chunk.c',
  'control.c',
  'data.c',
  'losses.c',
  'packets.c',
  'requests.c',
  'session.c',
  'sink.c',
  'track.c',
  'wire.c',
)

relayd_sink = declare_dependency(
  link_with: static_library('relayd_sink', relayd_sink_sources, dependencies: engine),
  dependencies: engine)
