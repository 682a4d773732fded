executable('mark', 'mark.c', common_sources, include_directories: top,
  dependencies: common_dependencies, override_options: plain)
executable('late-waker', 'late-waker.c', include_directories: top, dependencies: threads,
  override_options: plain)
