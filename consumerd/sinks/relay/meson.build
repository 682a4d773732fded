relay_sink_sources = files(
  'codec.c',
  'connection.c',
  'dial.c',
  'link.c',
  'protocol.c',
  'queue.c',
  'relay.c',
  'relay_folder.c',
  'relay_sink.c',
  'replay.c',
  'segment.c',
  'sending.c',
  'shipment.c',
  'spill.c',
  'spool.c',
  'tls.c',
  'transport.c',
)

relay_sink_dependencies = [
  engine,
  dependency('gnutls'),
  dependency('liblz4'),
  dependency('libxxhash'),
  dependency('libzstd'),
  dependency('uuid'),
]

relay_sink = declare_dependency(
  link_with: static_library('relay_sink', relay_sink_sources,
                            dependencies: relay_sink_dependencies),
  dependencies: relay_sink_dependencies)
