lttng_sources = files(
  'channel.c',
  'channel_handlers.c',
  'chunks.c',
  'connection.c',
  'data_tap.c',
  'dispatch.c',
  'flow.c',
  'handshake.c',
  'health.c',
  'kernel/kernel_handlers.c',
  'kernel/kernel_metadata.c',
  'kernel/kernel_ring.c',
  'kernel/mapping.c',
  'ledger.c',
  'live.c',
  'metadata_tap.c',
  'monitor.c',
  'output.c',
  'packet_header.c',
  'reader.c',
  'relays.c',
  'session_handlers.c',
  'tap.c',
  'ust/data_channel.c',
  'ust/guard.c',
  'ust/layout.c',
  'ust/metadata_cache.c',
  'ust/metadata_channel.c',
  'ust/requester.c',
  'ust/ring_files.c',
  'ust/ust_handlers.c',
  'ust/ust_ring.c',
  'wire.c',
)

lttng_dependencies = [
  engine,
  dependency('lttng-ust-ctl', version: ['>= 2.13', '< 2.14']),
  # liblttng-ust-ctl needs liburcu and does not say so, so the linker would drop it.
  declare_dependency(link_args: ['-Wl,--push-state,--no-as-needed,-lurcu,--pop-state']),
  dependency('uuid'),
]

lttng_source = declare_dependency(
  link_with: static_library('lttng_source', lttng_sources, dependencies: lttng_dependencies),
  dependencies: lttng_dependencies)
