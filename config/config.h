/* SPDX-License-Identifier: GPL-2.0-only */
/* What the configuration file says. Whether this machine can honour it is the plan's question. */
#pragma once

#include "common/cpuset.h"
#include "common/error.h"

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

struct nd_config_node {
	unsigned id;
	struct nd_config_origin origin;
	struct nd_config_cpus cpus;
	struct nd_config_paths disks;
};

struct nd_config_nodes {
	struct nd_config_node *items;
	size_t count;
};

/* All zero is the built-in default. */
struct nd_config {
	char *path; /* absolute; NULL if no file was read */
	struct nd_config_paths disks;
	enum nd_io_mode io;
	int fifo_priority; /* 0 for the normal scheduler */
	struct nd_config_nodes nodes;
};

/* Reads `path`, or looks in the usual places if that is NULL. Needs nd_config_deinit either way. */
int nd_config_load(struct nd_config *config, const char *path, struct nd_error *err);
void nd_config_deinit(struct nd_config *config);

/* Puts "FILE:LINE: KEY: " in front of the story. Returns its code. */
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
