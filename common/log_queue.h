/* SPDX-License-Identifier: GPL-2.0-only */
/* A bounded queue of log lines, and the thread that writes them. See nd_log_start_writer. */
#pragma once

#include "common/error.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct nd_log_queue {
	void (*write)(int level, const char *text);
	pthread_t writer;

	pthread_mutex_t lock; /* a leaf lock; covers all that follows */
	pthread_cond_t changed;
	bool open;
	struct nd_log_line *first, *last;
	size_t bytes;
	uint64_t added, written, dropped;
	uint64_t moved_at; /* when the head of the queue last changed */
};

#define ND_LOG_QUEUE_INIT                                                              \
	{                                                                              \
		.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER \
	}

int nd_log_queue_start(struct nd_log_queue *queue, void (*write)(int level, const char *text),
		       struct nd_error *err);

/* A queue whose writer is stuck stays open, and must then last until the process ends. */
void nd_log_queue_stop(struct nd_log_queue *queue);

/* False unless the queue is started. */
bool nd_log_queue_add(struct nd_log_queue *queue, int level, const char *text);

void nd_log_queue_flush(struct nd_log_queue *queue);
