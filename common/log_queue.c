/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/log_queue.h"

#include "common/clock.h"
#include "common/thread.h"
#include "common/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>

#define MAX_BYTES ND_MIB
#define STUCK_AFTER ND_SECOND
#define ABANDONED_AFTER (3 * ND_SECOND)

struct nd_log_line {
	struct nd_log_line *next;
	size_t size;
	int level;
	char text[];
};

/* These two are called with the lock held, and drop it while they write. */

static void write_first(struct nd_log_queue *queue)
{
	struct nd_log_line *line = queue->first;

	pthread_mutex_unlock(&queue->lock);
	queue->write(line->level, line->text);
	pthread_mutex_lock(&queue->lock);

	queue->first = line->next;
	queue->bytes -= line->size;
	queue->written++;
	queue->moved_at = nd_now();
	pthread_cond_broadcast(&queue->changed);
	free(line);
}

static void report_dropped(struct nd_log_queue *queue)
{
	uint64_t count = queue->dropped;
	char text[96];

	snprintf(text, sizeof(text), "%" PRIu64 " lines are missing: the log could not be written",
		 count);
	pthread_mutex_unlock(&queue->lock);
	queue->write(LOG_ERR, text);
	pthread_mutex_lock(&queue->lock);
	queue->dropped -= count;
	pthread_cond_broadcast(&queue->changed);
}

static bool has_work(const struct nd_log_queue *queue)
{
	return queue->first || queue->dropped > 0;
}

static void *run_writer(void *argument)
{
	struct nd_log_queue *queue = argument;

	pthread_mutex_lock(&queue->lock);
	while (queue->open || has_work(queue)) {
		if (queue->first)
			write_first(queue);
		else if (queue->dropped > 0)
			report_dropped(queue);
		else
			pthread_cond_wait(&queue->changed, &queue->lock);
	}
	pthread_mutex_unlock(&queue->lock);
	return NULL;
}

int nd_log_queue_start(struct nd_log_queue *queue, void (*write)(int level, const char *text),
		       struct nd_error *err)
{
	pthread_mutex_lock(&queue->lock);
	queue->write = write;
	int r = nd_thread_start(&queue->writer, "nd-log", run_writer, queue, err);
	queue->open = r == 0;
	pthread_mutex_unlock(&queue->lock);
	return r;
}

/* With the lock held. Returns false at once if the writer has made no progress for `timeout`. */
static bool await_writer(struct nd_log_queue *queue, uint64_t timeout)
{
	const struct timespec deadline = nd_timespec(queue->moved_at + timeout);

	if (nd_now() >= queue->moved_at + timeout)
		return false;
	pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC, &deadline);
	return true;
}

void nd_log_queue_stop(struct nd_log_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	queue->moved_at = nd_now();
	while (has_work(queue) && await_writer(queue, ABANDONED_AFTER))
		continue;

	bool closes = queue->open && !has_work(queue);
	if (closes)
		queue->open = false;
	pthread_cond_broadcast(&queue->changed);
	pthread_mutex_unlock(&queue->lock);

	if (closes)
		pthread_join(queue->writer, NULL);
}

static void append(struct nd_log_queue *queue, int level, const char *text)
{
	size_t length = strlen(text) + 1, size = sizeof(struct nd_log_line) + length;
	struct nd_log_line *line = queue->bytes + size <= MAX_BYTES ? malloc(size) : NULL;

	if (!line) {
		queue->dropped++;
		return;
	}
	*line = (struct nd_log_line){.size = size, .level = level};
	memcpy(line->text, text, length);
	if (queue->first) {
		queue->last->next = line;
	} else {
		queue->first = line;
		queue->moved_at = nd_now();
	}
	queue->last = line;
	queue->bytes += size;
	queue->added++;
}

bool nd_log_queue_add(struct nd_log_queue *queue, int level, const char *text)
{
	pthread_mutex_lock(&queue->lock);
	bool open = queue->open;
	if (open) {
		append(queue, level, text);
		pthread_cond_broadcast(&queue->changed);
	}
	pthread_mutex_unlock(&queue->lock);
	return open;
}

void nd_log_queue_flush(struct nd_log_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	for (uint64_t wanted = queue->added;
	     queue->written < wanted && await_writer(queue, STUCK_AFTER);)
		continue;
	pthread_mutex_unlock(&queue->lock);
}
