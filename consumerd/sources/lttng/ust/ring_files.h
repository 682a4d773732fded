/* SPDX-License-Identifier: GPL-2.0-only */
/* The files behind one channel's rings: memory files, or with --shm-path real ones that lttng-crash
 * can read after a crash. Each lies on its CPU's node. */
#pragma once

#include "common/identity.h"
#include "consumerd/engine/engine.h"
#include "consumerd/sources/lttng/ust/guard.h"
#include "consumerd/sources/lttng/wire/protocol.h"

struct nd_ring_files {
	int *fds; /* by CPU */
	unsigned count;
	char *root, *prefix; /* NULL for memory files */
	bool replaces;	     /* real files that an engine made just before it died */
	struct nd_identity owner;
	struct nd_ring_loan loan;
	struct nd_guarded_files guarded;
};

/* Creates the files for liblttng-ust-ctl to fill. Deinit after a failure too. */
int nd_ring_files_init(struct nd_ring_files *files, struct nd_engine *engine,
		       const struct nd_channel_settings *settings, unsigned count, bool replaces,
		       struct nd_error *err);

/* The same for an earlier engine's files. Takes `fds`, which is from malloc. If they came from the
 * `rings` key, that much of this engine's claim is given up while they last. */
int nd_ring_files_adopt(struct nd_ring_files *files, struct nd_engine *engine,
			const struct nd_channel_settings *settings, int *fds, unsigned count,
			bool has_loan, struct nd_error *err);

/* Once filled: stops programs from changing their size, where the kind of file allows. */
void nd_ring_files_seal(const struct nd_ring_files *files);

/* Closes and removes them. */
void nd_ring_files_deinit(struct nd_ring_files *files);
