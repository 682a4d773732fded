# stepper.c has the wrappers. A test may add its own.
wrapped = [
  'clock_gettime',
  'nd_disk_queue_run',
  'nd_disk_queue_write_on_worker',
  'nd_loop_ask_turn',
  'nd_loop_call',
  'nd_loop_post',
  'nd_loop_step',
  'nd_thread_start',
  'sem_clockwait',
]

stepped_tests = {
  'collector': ['nd_log'],
  'lttng_stream': ['nd_writer_check_close', 'nd_writer_check_found_vacated',
    'nd_writer_check_obstacle', 'nd_writer_check_open'],
  'relayd_sink': [],
  'sender': ['memcpy', 'nd_dial'],
}

stepper = static_library('stepper', 'collecting.c', 'stepper.c', dependencies: unit_dependencies)

foreach name, own : stepped_tests
  program = executable('test_' + name, 'test_' + name + '.c',
    link_with: [stepper, unit_support],
    link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped + own),
    dependencies: unit_dependencies)
  test(name, program, suite: 'unit')
endforeach
