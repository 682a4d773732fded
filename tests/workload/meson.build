lttng_ust = dependency('lttng-ust', required: false, disabler: true)

emit = executable('emit', 'emit.c', dependencies: [common, lttng_ust])

# Loaded into programs that are not built with our sanitizers.
plain = ['b_sanitize=none']

shared_module('report-exit', 'report-exit.c', name_prefix: '', override_options: plain)
