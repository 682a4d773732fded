/* SPDX-License-Identifier: GPL-2.0-only */
/* The command line of `numadrain record`. */
#pragma once

#include "consumerd/tools/record/options.h"

/* Deinit the options even if this fails. */
int nd_record_options_parse(struct nd_record_options *options, int argc, char **argv,
			    struct nd_error *err);
void nd_record_options_deinit(struct nd_record_options *options);

void nd_record_print_help(void);
