/* SPDX-License-Identifier: GPL-2.0-only */
/* The command line of `numadrain record`. */
#pragma once

#include "config/flight.h"
#include "consumerd/tools/record/options.h"

/* Deinit the options even if this fails. */
int nd_record_options_parse(struct nd_record_options *options, int argc, char **argv,
			    struct nd_error *err);
void nd_record_options_deinit(struct nd_record_options *options);

void nd_record_print_help(void);

/* flight_options.c: the options of `numadrain record` that make it a flight recorder. */

enum nd_flight_option {
	ND_OPTION_FLIGHT = 512,
	ND_OPTION_BEFORE,
	ND_OPTION_AFTER,
	ND_OPTION_HOLD_OFF,
	ND_OPTION_QUOTA,
	ND_OPTION_TRIGGER,
	ND_OPTION_TRIGGER_FILTER,
};

/* Each of them turns it on. */
int nd_flight_option_apply(struct nd_flight_settings *flight, enum nd_flight_option option,
			   const char *text, struct nd_error *err);
