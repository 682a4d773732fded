/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/loop/acceptor.h"

#include "common/cleanup.h"
#include "common/clock.h"

#include <errno.h>
#include <fcntl.h>

#define PAUSE_WITHOUT_DESCRIPTORS (100 * ND_MILLISECOND)

static void client_arrived(struct nd_watch *watch, uint32_t events)
{
	struct nd_acceptor *acceptor = ND_CONTAINER_OF(watch, struct nd_acceptor, watch);
	int client = accept4(watch->fd, NULL, NULL, acceptor->flags | SOCK_CLOEXEC);

	if (client >= 0) {
		acceptor->connected(acceptor, client);
	} else if (errno != EAGAIN && errno != ECONNABORTED) {
		nd_loop_cancel_watch(acceptor->loop, watch);
		nd_loop_set_timer(acceptor->loop, &acceptor->pause, PAUSE_WITHOUT_DESCRIPTORS);
	}
}

static void resume(struct nd_timer *timer)
{
	struct nd_acceptor *acceptor = ND_CONTAINER_OF(timer, struct nd_acceptor, pause);
	struct nd_error ignored; /* the same shortage */

	if (nd_loop_watch(acceptor->loop, &acceptor->watch, acceptor->watch.fd, EPOLLIN, &ignored) <
	    0)
		nd_loop_set_timer(acceptor->loop, timer, PAUSE_WITHOUT_DESCRIPTORS);
}

int nd_acceptor_start(struct nd_acceptor *acceptor, struct nd_loop *loop, int listener, int flags,
		      struct nd_error *err)
{
	fcntl(listener, F_SETFL, O_NONBLOCK);
	acceptor->flags = flags;
	acceptor->watch.ready = client_arrived;
	acceptor->pause.expire = resume;
	if (nd_loop_watch(loop, &acceptor->watch, listener, EPOLLIN, err) < 0) {
		close(listener);
		return err->code;
	}
	acceptor->loop = loop;
	return 0;
}

void nd_acceptor_stop(struct nd_acceptor *acceptor)
{
	struct nd_loop *loop = ND_TAKE(acceptor->loop);

	if (!loop)
		return;
	nd_loop_cancel_timer(loop, &acceptor->pause);
	nd_loop_cancel_watch(loop, &acceptor->watch);
	close(acceptor->watch.fd);
}
