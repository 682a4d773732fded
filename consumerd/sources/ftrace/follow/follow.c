/* SPDX-License-Identifier: GPL-2.0-only */
/* Admitting a follower. Once it has its feed, only the drain threads know of it. */
#include "common/clock.h"
#include "common/socket.h"
#include "consumerd/formats/dat/feed.h"
#include "consumerd/formats/dat/join.h"
#include "consumerd/sources/ftrace/follow/outlet.h"
#include "consumerd/sources/ftrace/record/state.h"

#include <errno.h>
#include <sys/mman.h>

enum {
	MAX_FOLLOWERS = 16
};

struct descriptors {
	int feed, description, task_names;
};

static void close_all(struct descriptors *fds)
{
	nd_closep(&fds->feed);
	nd_closep(&fds->description);
	nd_closep(&fds->task_names);
}

static int check(const struct nd_ftrace *source, const struct nd_feed_request *request,
		 struct nd_error *err)
{
	if (request->version != ND_FEED_VERSION)
		return nd_reject(err, -EPROTO, "it is another version of numadrain");
	if (source->stopping)
		return nd_reject(err, -ESHUTDOWN, "it is stopping");
	if (source->instance.rings.clock == ND_NO_CLOCK)
		return nd_reject(
			err, -EINVAL,
			"its ftrace clock is '%s', which programs cannot read; following needs "
			"mono, mono_raw, boot or tai",
			source->setup.settings->clock);
	if (source->members->node.follower_count >= MAX_FOLLOWERS)
		return nd_reject(err, -EBUSY, "it has %d followers already", MAX_FOLLOWERS);
	return 0;
}

static int describe(const struct nd_ftrace *source, struct descriptors *fds, struct nd_error *err)
{
	fds->description = memfd_create("description", MFD_CLOEXEC);
	if (fds->description < 0)
		return nd_fail(err, -errno, "describing the events");
	if (nd_dat_write_empty(fds->description, &source->descriptions.current, err) < 0)
		return err->code;
	fds->task_names = nd_tracefs_open(NULL, "saved_cmdlines", O_RDONLY, err);
	return MIN(fds->task_names, 0);
}

/* After a failure, the outlets already added see a closed socket and remove themselves. */
static int open_feed(struct nd_ftrace *source, uint64_t period, int feed, struct nd_error *err)
{
	for (unsigned i = 0; i < source->member_count; i++) {
		struct nd_ftrace_node *node = &source->members[i].node;
		struct nd_outlet *outlet = nd_outlet_new(feed, i, node->stream_count,
							 source->instance.rings.page_size);

		if (!outlet)
			return nd_fail(err, -errno, "making its feed");
		outlet->period = MIN(MAX(period, ND_MILLISECOND), ND_SECOND);
		nd_ftrace_node_add_outlet(node, outlet);
	}
	return 0;
}

static int admit(struct nd_ftrace *source, const struct nd_feed_request *request,
		 struct nd_feed_reply *reply, struct descriptors *fds)
{
	struct nd_error *err = &reply->error;

	if (check(source, request, err) < 0 || describe(source, fds, err) < 0 ||
	    open_feed(source, request->period, fds->feed, err) < 0)
		return err->code;
	reply->sender_count = (uint32_t)source->member_count;
	reply->page_size = (uint32_t)source->instance.rings.page_size;
	reply->start = nd_ftrace_now(&source->instance.rings);
	return nd_ftrace_set_tracing(source, true, err);
}

int nd_ftrace_admit_follower(struct nd_ftrace *source, int socket, struct nd_error *err)
{
	ND_CLEANUP(close_all) struct descriptors fds = {-1, -1, -1};
	struct nd_feed_request request;
	struct nd_feed_reply reply = {0};

	if (nd_socket_receive(socket, &request, sizeof(request), err) < 0)
		return err->code;
	fds.feed = nd_socket_receive_fd(socket, err);
	if (fds.feed < 0)
		return err->code;
	if (source) {
		pthread_mutex_lock(&source->lock);
		reply.error.code = admit(source, &request, &reply, &fds);
		pthread_mutex_unlock(&source->lock);
	} else {
		nd_reject(
			&reply.error, -ENOENT,
			"it records no kernel events; `numadrain run` does, given the `ftrace` key");
	}

	if (nd_socket_send(socket, &reply, sizeof(reply), err) < 0)
		return err->code;
	if (reply.error.code < 0)
		return 0;
	if (nd_socket_send_fd(socket, fds.description, err) < 0)
		return err->code;
	return nd_socket_send_fd(socket, fds.task_names, err);
}
