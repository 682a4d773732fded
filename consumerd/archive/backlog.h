/* SPDX-License-Identifier: GPL-2.0-only */
/* The entries that this process knows of, in the order in which to try them. It has no lock. */
#pragma once

#include "consumerd/archive/queue.h"

#include <stdatomic.h>
#include <urcu/list.h>

struct nd_archive_job {
	struct nd_queue_id id;
	struct nd_archive_entry entry;
	bool durable;	    /* it has a file in the queue */
	atomic_bool reused; /* a later session writes to its folder */

	uint64_t due; /* monotonic */
	unsigned failures;
	int reported; /* the last error code that was logged, or 0 */

	struct cds_list_head link;
	char strings[];
};

struct nd_backlog {
	struct cds_list_head jobs;
	void *by_id; /* a tsearch tree */
	size_t count;
	unsigned store_failures; /* in a row */
	uint64_t store_due;
};

void nd_backlog_init(struct nd_backlog *backlog);
void nd_backlog_deinit(struct nd_backlog *backlog);

/* Copies the entry, unless it is known. Returns 0 or -ENOMEM. */
int nd_backlog_add(struct nd_backlog *backlog, const struct nd_archive_entry *entry, bool durable);

/* The one that is due first; NULL if there is none. */
struct nd_archive_job *nd_backlog_next(struct nd_backlog *backlog);

void nd_backlog_remove(struct nd_backlog *backlog, struct nd_archive_job *job);

/* After a failed try. The pause doubles each time. A failure of the store holds up every job. */
void nd_backlog_postpone(struct nd_backlog *backlog, struct nd_archive_job *job, bool store_failed,
			 uint64_t now);

/* When it may be tried; ND_NEVER for NULL. */
uint64_t nd_backlog_due(const struct nd_backlog *backlog, const struct nd_archive_job *job);
