/* SPDX-License-Identifier: GPL-2.0-only */
/* Readers for the fields of struct nd_service_settings. */
#pragma once

#include "config/value.h"

nd_value_reader nd_read_ring_claims, nd_read_socket_path, nd_read_listen_address;
nd_value_reader nd_read_log_level, nd_read_duration;

/* Cuts "HOST:PORT" or "[HOST]:PORT" in two, and returns the host; NULL if it is neither. */
const char *nd_split_address(char *text, const char **port);
