/* SPDX-License-Identifier: GPL-2.0-only */
/* The `flight_recorder` key. */
#pragma once

#include "config/value.h"

nd_value_reader nd_read_flight_recorder; /* into struct nd_config */

/* Once the whole file is read. */
int nd_check_flight_recorder(struct nd_config *config, struct nd_error *err);
