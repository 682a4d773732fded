plan_sources = files(
  'plan.c',
  'plan_disks.c',
  'plan_interfaces.c',
  'plan_threads.c',
  'storage.c',
  'sysfs.c',
  'topology.c',
)

plan_dependencies = [
  config,
]

engine_sources = files(
  'acceptor.c',
  'allowance.c',
  'chains.c',
  'cold_copy.c',
  'drain.c',
  'engine.c',
  'history.c',
  'hotplug.c',
  'io_sync.c',
  'io_uring.c',
  'lane.c',
  'loop.c',
  'mailbox.c',
  'memory.c',
  'notes.c',
  'parking.c',
  'priority.c',
  'recall.c',
  'reserve.c',
  'reserve_file.c',
  'ring_pool.c',
  'room.c',
  'routes.c',
  'status.c',
  'stream.c',
  'timers.c',
)

engine_dependencies = [
  plan_dependencies,
  dependency('liburcu'),
  ctf,
  sidecar,
  dependency('liburing'),
  dependency('numa'),
]

engine = declare_dependency(
  link_with: static_library('engine', engine_sources, plan_sources,
                            dependencies: engine_dependencies),
  dependencies: engine_dependencies)
