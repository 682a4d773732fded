cli_sources += files('file_system.c', 'links.c', 'survey.c', 'verdict.c')
