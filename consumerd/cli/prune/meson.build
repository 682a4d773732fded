cli_sources += files('links.c', 'survey.c', 'verdict.c')
