/* SPDX-License-Identifier: GPL-2.0-only */
/* The tables of keys, one for each part of the configuration. */
#pragma once

#include "config/value.h"

/* service_keys.c: readers for the fields of struct nd_service_settings. */

nd_value_reader nd_read_ring_claims, nd_read_socket_path, nd_read_listen_address;
nd_value_reader nd_read_log_level, nd_read_duration;

/* Cuts "HOST:PORT" or "[HOST]:PORT" in two, and returns the host; NULL if it is neither. */
const char *nd_split_address(char *text, const char **port);

/* `for_root` for root, or else `name` in the user's XDG state directory. False without a HOME. */
bool nd_default_state_path(char path[PATH_MAX], const char *for_root, const char *name);

/* network_keys.c */
nd_value_reader nd_read_interfaces; /* into struct nd_config_interfaces */
nd_value_reader nd_read_relay;	    /* into struct nd_relay_settings */
nd_value_reader nd_read_collect;    /* into struct nd_collect_settings */

/* ftrace_keys.c */
nd_value_reader nd_read_ftrace; /* into struct nd_ftrace_settings */

/* flight_keys.c: the `flight_recorder` key. */

nd_value_reader nd_read_flight_recorder; /* into struct nd_config */

/* Once the whole file is read. */
int nd_check_flight_recorder(struct nd_config *config, struct nd_error *err);

/* archive_keys.c */
nd_value_reader nd_read_archive; /* into struct nd_archive_settings */

/* For when every key has been read. */
int nd_check_archive(const struct nd_config *config, struct nd_error *err);
