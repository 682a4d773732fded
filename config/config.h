/* SPDX-License-Identifier: GPL-2.0-only */
/* What the configuration file says. The plan checks whether this machine can honour it. */
#pragma once

#include "common/cpuset.h"
#include "common/error.h"
#include "config/flight.h"
#include "config/ftrace.h"
#include "config/network.h"

#include <limits.h>
#include <net/if.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/un.h>

enum nd_io_mode {
	ND_IO_AUTO,
	ND_IO_URING,
	ND_IO_SYNC
};

/* Where a value was written, so that a fault found later can point there. */
struct nd_config_origin {
	unsigned line;
	char key[96]; /* "nodes.1.cpus" */
};

struct nd_config_path {
	char *path; /* absolute */
	struct nd_config_origin origin;
};

struct nd_config_paths {
	struct nd_config_path *items;
	size_t count;
	bool given; /* tells "[]" from no value */
};

struct nd_config_cpus {
	struct nd_cpuset set; /* empty if not given */
	struct nd_config_origin origin;
};

struct nd_config_size {
	uint64_t bytes;
	bool given;
};

enum {
	ND_MAX_RING_CLAIMS = 64,
	ND_MAX_INTERFACES = 32,
};

struct nd_config_interfaces {
	char names[ND_MAX_INTERFACES][IF_NAMESIZE];
	size_t count;
	bool given;
	struct nd_config_origin origin;
};

/* Paths are absolute. */
struct nd_archive_settings {
	char to[PATH_MAX]; /* as rclone spells it; "" if there is no archive */
	bool keep_local;
	char rclone_config[PATH_MAX]; /* "" for rclone's own choice */
	char queue[PATH_MAX];
	uint64_t shutdown_wait; /* nanoseconds */
	struct nd_config_origin origin;
};

/* The keys that do not depend on the machine, as a plain value. */
struct nd_service_settings {
	struct nd_ring_claims {
		uint64_t sizes[ND_MAX_RING_CLAIMS]; /* per CPU */
		size_t count;
	} rings;
	char control[sizeof((struct sockaddr_un){0}.sun_path)]; /* "" for the usual place */
	union nd_listen_address metrics;
	int log_level;		   /* one of syslog's; 0 if not given */
	uint64_t shutdown_timeout; /* nanoseconds; 0 if not given */
	enum nd_killed_writers {
		ND_KILLED_WRITERS_REPAIR,
		ND_KILLED_WRITERS_REPORT,
	} killed_writers;
	struct nd_relay_settings relay;
	struct nd_collect_settings collect;
	struct nd_archive_settings archive;
	struct nd_ftrace_settings ftrace;
	struct nd_flight_settings flight;
};

struct nd_config_node {
	unsigned id;
	struct nd_config_origin origin;
	struct nd_config_cpus cpus;
	struct nd_config_paths disks;
	struct nd_config_interfaces interfaces;
	struct nd_config_size reserve;
};

struct nd_config_nodes {
	struct nd_config_node *items;
	size_t count;
};

enum {
	ND_PRIORITY_NORMAL = -1,
	ND_PRIORITY_AUTO,
};

/* All zero is the built-in default. */
struct nd_config {
	char *path; /* absolute; NULL if no file was read */
	struct nd_config_paths disks;
	struct nd_config_interfaces interfaces;
	enum nd_io_mode io;
	int fifo_priority; /* from 1, or ND_PRIORITY_NORMAL or ND_PRIORITY_AUTO */
	struct nd_config_nodes nodes;
	struct nd_config_size reserve;
	struct nd_service_settings service;
	struct nd_config_origin flight_origin;
};

/* Reads `path`, or looks in the usual places if that is NULL. Needs nd_config_deinit either way. */
int nd_config_load(struct nd_config *config, const char *path, struct nd_error *err);
void nd_config_deinit(struct nd_config *config);

/* Puts "FILE:LINE: KEY: " in front of the message. Returns the error's code. */
int nd_config_blame(const struct nd_config *config, const struct nd_config_origin *origin,
		    struct nd_error *err);

/* NULL if the file does not mention the node. */
const struct nd_config_node *nd_config_node(const struct nd_config *config, unsigned id);

struct nd_priority_text {
	char text[24];
};

/* As the file spells them. */
const char *nd_io_mode_name(enum nd_io_mode mode);
struct nd_priority_text nd_priority_format(int fifo_priority);

struct nd_address_text {
	char text[80];
};

/* "" for none. */
struct nd_address_text nd_listen_address_format(const union nd_listen_address *address);

/* locate.c */

/* Chooses the configuration file of `user`: `given`, else $NUMADRAIN_CONFIG, else the usual place.
 * Returns 1 and its absolute path, or 0 if none was named and the usual place is empty. */
int nd_config_locate(const char *given, uid_t user, char path[PATH_MAX], struct nd_error *err);
