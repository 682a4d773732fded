/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/tools/cat/format.h"
#include "consumerd/tools/trace/selection.h"

/* The value of --begin or --end. Only the inputs tell whether it means seconds or ticks. */
struct nd_cat_time {
	bool given;
	uint64_t whole, billionths;
};

struct nd_cat_options {
	char *const *inputs;
	size_t input_count, url_count;
	struct nd_selection selection;
	struct nd_cat_time begin, end;
	const struct nd_format *format;
	const char *config; /* which names the service to follow; may be NULL */
	uint64_t latency;   /* 0 if not given */
	bool follow;
};

/* Returns ND_GO_ON or the exit status. Deinitialize the options in any case. */
int nd_cat_options_parse(struct nd_cat_options *options, int argc, char **argv);

/* Has the selection take --begin and --end as ticks. */
void nd_cat_options_use_ticks(struct nd_cat_options *options);

static inline bool nd_cat_follows_service(const struct nd_cat_options *options)
{
	return options->follow && options->input_count == 0;
}

void nd_cat_options_deinit(struct nd_cat_options *options);
