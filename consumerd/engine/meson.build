plan_sources = files(
  'plan.c',
  'plan_disks.c',
  'plan_threads.c',
  'storage.c',
  'sysfs.c',
  'topology.c',
)

plan_dependencies = [
  config,
]
