lttng_ust = dependency('lttng-ust', required: false, disabler: true)

emit = executable('emit', 'emit.c', dependencies: [common, lttng_ust])
