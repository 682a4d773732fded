/* SPDX-License-Identifier: GPL-2.0-only */
/* How threads talk: any thread posts a task, and the mailbox's owner runs it. A task is embedded in
 * the thing it is about, so posting allocates nothing and cannot fail. */
#pragma once

#include "common/error.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <urcu/wfcqueue.h>

struct nd_task {
	void (*run)(struct nd_task *task); /* may free or repost the task */
	struct cds_wfcq_node link;
	atomic_bool posted; /* hands the poster's writes over to the owner */
};

struct nd_mailbox {
	struct __cds_wfcq_head head;
	struct cds_wfcq_tail tail;
	int doorbell; /* an eventfd, readable while tasks wait */
	atomic_uint posters;
};

int nd_mailbox_init(struct nd_mailbox *mailbox, struct nd_error *err);

/* Waits for posters whose task has run, but which have yet to write to the eventfd. */
void nd_mailbox_deinit(struct nd_mailbox *mailbox);

/* Any thread. One thread's tasks run in the order it posted them. */
void nd_mailbox_post(struct nd_mailbox *mailbox, struct nd_task *task);

/* Owner only. Runs the tasks posted so far. */
void nd_mailbox_run(struct nd_mailbox *mailbox);
