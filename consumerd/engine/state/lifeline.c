/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/state/keeper_link.h"

#include "common/cleanup.h"
#include "common/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/syscall.h>

static int ends[2] = {-1, -1};
static sem_t settled;

static void *hold_write_end(void *unused)
{
	const unsigned own = (unsigned)ends[1];
	sigset_t all;

	/* A handler that ran here would find no descriptors. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);

	/* Raw calls, as the sanitizers believe in one table for all threads. */
	bool has_table = syscall(SYS_close_range, own + 1, ~0U, CLOSE_RANGE_UNSHARE) == 0;
	if (has_table)
		syscall(SYS_close_range, 0, own - 1, 0);
	else
		nd_closep(&ends[0]);
	sem_post(&settled);
	if (!has_table)
		return NULL;
	for (;;)
		pause();
}

static void start(void)
{
	struct nd_error ignored; /* the keeper then waits for its socket to close */
	pthread_t thread;

	sem_init(&settled, 0, 0);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return;
	if (nd_thread_start(&thread, "nd-lifeline", hold_write_end, NULL, &ignored) == 0) {
		TEMP_FAILURE_RETRY(sem_wait(&settled));
		pthread_detach(thread);
	} else {
		nd_closep(&ends[0]);
	}
	nd_closep(&ends[1]);
}

void nd_lifeline_send(int socket)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start);
	if (ends[0] >= 0)
		nd_keeper_send(socket, (struct nd_keeper_head){.kind = ND_KEEPER_LIFELINE}, NULL,
			       &(struct nd_passed_fds){.count = 1, .fds = {ends[0]}});
}
