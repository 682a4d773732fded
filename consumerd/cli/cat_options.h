/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/cli/reader.h"
#include "consumerd/tools/cat/format.h"

struct nd_cat_options {
	struct nd_reader_options reader;
	const struct nd_format *format;
	const char *config; /* which names the service to follow; may be NULL */
	uint64_t latency;   /* 0 if not given */
	bool follow;
};

/* Returns ND_GO_ON or the exit status. Deinitialize the selection in any case. */
int nd_cat_options_parse(struct nd_cat_options *options, int argc, char **argv);

static inline bool nd_cat_follows_service(const struct nd_cat_options *options)
{
	return options->follow && options->reader.input_count == 0;
}
