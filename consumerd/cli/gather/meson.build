cli_sources += files('export.c', 'move.c')
