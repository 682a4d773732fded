/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "config/value.h"

nd_value_reader nd_read_archive; /* into struct nd_archive_settings */

/* For when every key has been read. */
int nd_check_archive(const struct nd_config *config, struct nd_error *err);
