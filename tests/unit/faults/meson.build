# The linker refuses a name without a wrapper in wrap_*.c, and a wrapper without its name here.
wrapped = '''
  asprintf calloc clock_gettime close epoll_create1 epoll_ctl eventfd fallocate64 fclose fcntl64
  fopen64 free fstat64 fstatfs64 fsync ftruncate64 getdelim glob64 globfree64 io_uring_queue_init
  malloc memfd_create mkdir mkdirat mlock mmap64 mnt_get_mountpoint munmap nd_disk_queue_write_ended
  nd_log open64 open_memstream openat64 pthread_create pthread_join pwrite64 pwritev64 readlink
  realloc reallocarray realpath sendfile64 strdup symlinkat sync_file_range unlinkat
'''.split()

test_faults = executable('test_faults',
  'audit.c',
  'holdings.c',
  'injector.c',
  'rig.c',
  'test_faults.c',
  'wrap_clock.c',
  'wrap_disk.c',
  'wrap_log.c',
  'wrap_resources.c',
  '../scratch.c',
  '../source.c',
  link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped),
  dependencies: unit_dependencies)

test('faults', test_faults, suite: 'unit', timeout: 300)
