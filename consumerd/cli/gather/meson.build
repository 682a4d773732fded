cli_sources += files('move.c')
