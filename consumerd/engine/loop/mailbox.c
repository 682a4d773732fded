/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/loop/mailbox.h"

#include "common/cleanup.h"

#include <assert.h>
#include <errno.h>
#include <sys/eventfd.h>

int nd_mailbox_init(struct nd_mailbox *mailbox, struct nd_error *err)
{
	__cds_wfcq_init(&mailbox->head, &mailbox->tail);
	mailbox->posters = 0;
	mailbox->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return mailbox->doorbell < 0 ? nd_fail(err, -errno, "making a mailbox") : 0;
}

void nd_mailbox_deinit(struct nd_mailbox *mailbox)
{
	while (mailbox->posters > 0)
		usleep(100);
	nd_closep(&mailbox->doorbell);
}

void nd_mailbox_post(struct nd_mailbox *mailbox, struct nd_task *task)
{
	mailbox->posters++;
	cds_wfcq_node_init(&task->link);
	bool was_posted = atomic_exchange(&task->posted, true);
	assert(!was_posted);

	/* The poster that finds the queue empty signals, after enqueuing, so the owner sees the
	 * task. */
	if (!cds_wfcq_enqueue(&mailbox->head, &mailbox->tail, &task->link))
		eventfd_write(mailbox->doorbell, 1);
	mailbox->posters--;
}

void nd_mailbox_run(struct nd_mailbox *mailbox)
{
	struct __cds_wfcq_head head;
	struct cds_wfcq_tail tail;
	struct cds_wfcq_node *link;
	eventfd_t count;

	eventfd_read(mailbox->doorbell, &count);
	__cds_wfcq_init(&head, &tail);
	__cds_wfcq_splice_blocking(&head, &tail, &mailbox->head, &mailbox->tail);
	while ((link = __cds_wfcq_dequeue_blocking(&head, &tail))) {
		struct nd_task *task = ND_CONTAINER_OF(link, struct nd_task, link);
		bool posted = atomic_load(&task->posted);

		assert(posted);
		task->posted = false;
		task->run(task);
	}
}
