/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/relayd/request_queue.h"

static bool changes_chunks(const struct nd_relayd_item *item)
{
	return item->role == ND_RELAYD_CREATES || item->role == ND_RELAYD_CLOSES;
}

static bool may_send(const struct nd_relayd_queue *queue, const struct nd_relayd_item *item)
{
	if (!changes_chunks(item))
		return item->state->created;
	if (item->role == ND_RELAYD_CLOSES && item->state != queue->current)
		return true;
	return !queue->current || queue->current->expected == 0;
}

/* Changes of chunk keep their order. */
static struct nd_relayd_item *next_to_send(struct nd_relayd_queue *queue)
{
	struct nd_relayd_item *item;
	bool change_waits = false;

	cds_list_for_each_entry(item, &queue->waiting, request.link) {
		if (queue->control->socket < 0)
			return item;
		if (!(change_waits && changes_chunks(item)) && may_send(queue, item))
			return item;
		change_waits |= changes_chunks(item);
	}
	return NULL;
}

void nd_relayd_queue_review(struct nd_relayd_queue *queue)
{
	struct nd_relayd_item *item;

	while ((item = next_to_send(queue))) {
		if (item->role == ND_RELAYD_CREATES) {
			item->state->created = true;
			queue->current = item->state;
		} else if (item->role == ND_RELAYD_CLOSES && item->state == queue->current) {
			queue->current = NULL;
		} else if (item->role == ND_RELAYD_ENTERS) {
			item->state->expected--;
		}
		cds_list_del(&item->request.link);
		nd_relayd_control_send(queue->control, &item->request);
	}
}

static void item_arrived(struct nd_task *task)
{
	struct nd_relayd_item *item = ND_CONTAINER_OF(task, struct nd_relayd_item, submit_task);
	struct nd_relayd_queue *queue = item->queue;

	if (item->role == ND_RELAYD_ANY_TIME) {
		nd_relayd_control_send(queue->control, &item->request);
		return;
	}
	cds_list_add_tail(&item->request.link, &queue->waiting);
	nd_relayd_queue_review(queue);
}

void nd_relayd_queue_submit(struct nd_relayd_queue *queue, struct nd_relayd_item *item,
			    enum nd_relayd_role role, struct nd_relayd_chunk_state *state)
{
	item->role = role;
	item->state = state;
	item->queue = queue;
	item->submit_task.run = item_arrived;
	nd_loop_post(queue->control->loop, &item->submit_task);
}
