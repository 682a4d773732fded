subdir('workload')
subdir('unit')
