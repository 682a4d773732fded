/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/cli/cat/format.h"
#include "consumerd/reader/selection.h"

struct nd_cat_options {
	char *const *inputs;
	size_t input_count, url_count;
	struct nd_selection selection;
	const struct nd_format *format;
	bool follow, help;
};

extern const char nd_cat_help[];

/* Deinitialize the options in any case. */
int nd_cat_options_parse(struct nd_cat_options *options, int argc, char **argv,
			 struct nd_error *err);
void nd_cat_options_deinit(struct nd_cat_options *options);
