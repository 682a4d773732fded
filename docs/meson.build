install_subdir('.', install_dir: docdir, strip_directory: true, exclude_files: 'meson.build')

# The pages for those who work on numadrain stay Markdown.
manual = {'commands.md': 'numadrain.1'}
foreach section, topics : {
  '1': ['cat', 'recover', 'report', 'stats'],
  '5': ['configuration', 'ftrace-files', 'journal', 'protocol'],
  '7': ['archive', 'collector', 'fleet', 'flight-recorder', 'ftrace', 'jitter', 'killed-writers',
        'lttng-versions', 'monitoring', 'relayd', 'reserve', 'restarts', 'service',
        'slow-program', 'switching'],
}
  foreach topic : topics
    manual += {topic + '.md': 'numadrain-@0@.@1@'.format(topic, section)}
  endforeach
endforeach

contents = []
foreach source, page : manual
  contents += source + '=' + page
endforeach

man_pages = []
if find_program('lowdown', required: false).found()
  make_manual = find_program('../scripts/make-manual')
  foreach source, page : manual
    usage = []
    if page == 'numadrain.1' and not meson.is_cross_build()
      usage = ['--program', numadrain]
    endif
    man_pages += custom_target(input: source, output: page,
      command: [make_manual, '--version', meson.project_version(), usage, '@INPUT@', '@OUTPUT@',
                contents],
      install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[1])
  endforeach
  install_symlink('numadrain-switch.8', pointing_to: '../man7/numadrain-switching.7',
    install_dir: get_option('mandir') / 'man8')
endif
