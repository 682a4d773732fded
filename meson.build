project('numadrain', 'c',
  version: '0.2.0',
  license: 'GPL-2.0-only',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized'])

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DND_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wmissing-prototypes', '-Wformat=2', '-Wno-unused-parameter',
  language: 'c')

top = include_directories('.')
threads = dependency('threads')

subdir('common')
subdir('config')
subdir('consumerd')
subdir('docs')
subdir('tests')

alias_target('installed', numadrain, man_pages)
