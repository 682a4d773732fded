/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/ust/requester.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "common/socket.h"
#include "common/thread.h"
#include "consumerd/sources/lttng/wire/wire.h"

#include <errno.h>
#include <sys/socket.h>

struct request {
	struct cds_list_head link;
	struct nd_metadata_cache *cache;
	struct cds_list_head waiters;
};

struct nd_requester {
	pthread_t thread;

	pthread_mutex_t exchange_lock; /* one request at a time; protects the next five */
	int socket;
	struct nd_state *state;
	uint64_t *requested_key;
	struct nd_metadata_cache *unfinished; /* what the last engine had asked for */
	bool broken;

	pthread_mutex_t queue_lock; /* a leaf lock; protects the rest */
	pthread_cond_t wanted;
	struct cds_list_head queue;
	bool stopping;
};

/* The text is in the cache before it is acknowledged, so that a later push never starts past it.
 * Any status but success here would make the session daemon give us up. */
static int exchange(struct nd_requester *requester, struct nd_metadata_cache *cache,
		    struct nd_error *err)
{
	const int socket = requester->socket;
	const struct nd_metadata_request request =
		nd_wire_metadata_request(nd_metadata_cache_source(cache));
	struct nd_reply reply;
	struct nd_message message;
	struct nd_command answer;

	*requester->requested_key = request.key;

	int r = nd_state_request(requester->state, &request, sizeof(request));
	if (r < 0)
		return nd_fail(err, r, "sending");
	if (nd_wire_receive(socket, &message, err) < 0 ||
	    nd_wire_decode(&message, &answer, err) < 0)
		return err->code;
	if (answer.kind != ND_PUSH_METADATA && answer.kind != ND_REGISTRY_GONE)
		return nd_reject(err, -EBADMSG, "the answer is command %u", answer.kind);

	if (answer.kind == ND_PUSH_METADATA && answer.fragment.size > 0 &&
	    (nd_metadata_check_fragment(&answer.fragment, err) < 0 ||
	     nd_wire_send_status(socket, ND_STATUS_OK, err) < 0 ||
	     nd_metadata_cache_receive(cache, &answer.fragment, socket, err) < 0))
		return err->code;
	nd_wire_put_status(&reply, ND_STATUS_OK);
	r = nd_state_reply(requester->state, ND_METADATA_REQUESTS, reply.bytes, reply.size);
	return r < 0 ? nd_fail(err, r, "replying") : 0;
}

int nd_requester_refresh_now(struct nd_requester *requester, struct nd_metadata_cache *cache,
			     struct nd_error *err)
{
	int r;

	pthread_mutex_lock(&requester->exchange_lock);
	if (requester->broken)
		r = nd_reject(err, -EPIPE, "the metadata socket has failed");
	else if (!requester->unfinished ||
		 (r = exchange(requester, requester->unfinished, err)) == 0)
		r = cache ? exchange(requester, cache, err) : 0;
	nd_metadata_cache_unref(ND_TAKE(requester->unfinished));
	requester->broken = r < 0;
	pthread_mutex_unlock(&requester->exchange_lock);
	return r < 0 ? nd_wrap(err, "requesting metadata") : 0;
}

/* NULL once it is stopping and nothing is left. */
static struct request *wait_for_request(struct nd_requester *requester)
{
	struct request *request = NULL;

	pthread_mutex_lock(&requester->queue_lock);
	while (cds_list_empty(&requester->queue) && !requester->stopping)
		pthread_cond_wait(&requester->wanted, &requester->queue_lock);
	if (!cds_list_empty(&requester->queue)) {
		request = cds_list_first_entry(&requester->queue, struct request, link);
		cds_list_del(&request->link);
	}
	pthread_mutex_unlock(&requester->queue_lock);
	return request;
}

static void *run_requester(void *argument)
{
	struct nd_requester *requester = argument;
	struct request *request;
	struct nd_error err;

	while ((request = wait_for_request(requester))) {
		/* The control thread notices a closed socket itself. */
		if (nd_requester_refresh_now(requester, request->cache, &err) < 0 &&
		    err.code != -EPIPE)
			nd_log_error("%s", err.text);
		nd_waiters_wake(&request->waiters);
		nd_metadata_cache_unref(request->cache);
		free(request);
	}
	return NULL;
}

/* NULL if there is no memory. */
static struct request *find_or_queue(struct nd_requester *requester,
				     struct nd_metadata_cache *cache)
{
	struct request *request;

	cds_list_for_each_entry(request, &requester->queue, link)
		if (request->cache == cache)
			return request;

	request = malloc(sizeof(*request));
	if (!request)
		return NULL;
	request->cache =
		cache ? nd_metadata_cache_ref(cache) : NULL; /* NULL for `unfinished` alone */
	CDS_INIT_LIST_HEAD(&request->waiters);
	cds_list_add_tail(&request->link, &requester->queue);
	pthread_cond_signal(&requester->wanted);
	return request;
}

void nd_requester_refresh_soon(struct nd_requester *requester, struct nd_metadata_cache *cache,
			       struct nd_waiter *waiter)
{
	pthread_mutex_lock(&requester->queue_lock);
	struct request *request = find_or_queue(requester, cache);
	if (waiter && request)
		cds_list_add_tail(&waiter->link, &request->waiters);
	else if (waiter)
		nd_loop_post(waiter->home, &waiter->task);
	pthread_mutex_unlock(&requester->queue_lock);
}

int nd_requester_finish_exchange(struct nd_requester *requester, struct nd_metadata_cache *cache,
				 struct nd_error *err)
{
	if (cache)
		nd_metadata_cache_ref(cache);
	else if (nd_metadata_cache_new(&cache, &(struct nd_metadata_source){0},
				       &(struct nd_channel_settings){0}, (struct nd_slot_parent){0},
				       err) < 0)
		return err->code;
	pthread_mutex_lock(&requester->exchange_lock);
	requester->unfinished = cache;
	pthread_mutex_unlock(&requester->exchange_lock);
	nd_requester_refresh_soon(requester, NULL, NULL);
	return 0;
}

int nd_requester_start(struct nd_requester **result, int socket, struct nd_state *state,
		       uint64_t *requested_key, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) struct nd_requester *requester = malloc(sizeof(*requester));

	if (!requester)
		return nd_fail(err, -ENOMEM, "starting metadata requests");
	*requester = (struct nd_requester){
		.exchange_lock = PTHREAD_MUTEX_INITIALIZER,
		.socket = socket,
		.state = state,
		.requested_key = requested_key,
		.queue_lock = PTHREAD_MUTEX_INITIALIZER,
		.wanted = PTHREAD_COND_INITIALIZER,
		.queue = CDS_LIST_HEAD_INIT(requester->queue),
	};
	if (nd_thread_start(&requester->thread, "nd-metadata", run_requester, requester, err) < 0)
		return err->code;
	*result = ND_TAKE(requester);
	return 0;
}

void nd_requester_stop(struct nd_requester *requester)
{
	if (!requester)
		return;
	shutdown(requester->socket, SHUT_RDWR);
	pthread_mutex_lock(&requester->queue_lock);
	requester->stopping = true;
	pthread_cond_signal(&requester->wanted);
	pthread_mutex_unlock(&requester->queue_lock);
	pthread_join(requester->thread, NULL);

	pthread_mutex_lock(&requester->exchange_lock);
	requester->broken = true;
	pthread_mutex_unlock(&requester->exchange_lock);
}
