subdir('workload')
subdir('guest/workload')
subdir('unit')
subdir('fuzz')
