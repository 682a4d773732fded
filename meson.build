project('numadrain', 'c',
  version: '0.2.0',
  license: 'GPL-2.0-only',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized'])

# A build speaks the dialect of one LTTng series: see docs/lttng-versions.md.
lttng_ust_ctl = dependency('lttng-ust-ctl', version: ['>= 2.13', '< 2.17'])
lttng_minor = lttng_ust_ctl.version().split('.')[1].to_int()
# From 2.15 sessions are in CTF 2, which must be decoded to salvage a packet.
babeltrace = dependency('babeltrace2', version: lttng_minor >= 15 ? '>= 2.1' : '>= 2.0')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DND_VERSION="@0@"'.format(meson.project_version()),
  '-DND_LIBEXEC="@0@"'.format(get_option('prefix') / get_option('libexecdir') / 'numadrain'),
  '-DND_LTTNG_MINOR=@0@'.format(lttng_minor),
  '-DND_BABELTRACE_VERSION="@0@"'.format(babeltrace.version()),
  '-DND_DECODES_CTF_2=@0@'.format(babeltrace.version().version_compare('>= 2.1').to_int()),
  '-Wshadow', '-Wmissing-prototypes', '-Wformat=2', '-Wno-unused-parameter',
  language: 'c')

top = include_directories('.')
threads = dependency('threads')

subdir('common')
subdir('config')
subdir('consumerd')
subdir('docs')
subdir('tests')

alias_target('installed', numadrain, preload, man_pages)
