/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stall/stall_workers.h"

#include "common/clock.h"
#include "common/log.h"

#include <errno.h>
#include <stdlib.h>

int nd_stall_workers_start(struct nd_stall_workers **result, struct nd_loop *control,
			   struct nd_requester *requester, struct nd_error *err)
{
	struct nd_stall_workers *workers = malloc(sizeof(*workers));

	if (!workers)
		return nd_fail(err, -ENOMEM, "preparing for stalled rings");
	*workers = (struct nd_stall_workers){
		.requester = requester,
		.mappers.lock = PTHREAD_MUTEX_INITIALIZER,
		.proc_reader_place = {.name = "nd-witness", .cpus = &workers->cpus},
		.decoder_place = {.name = "nd-salvage", .cpus = &workers->cpus},
	};
	sched_getaffinity(0, sizeof(workers->cpus.mask), workers->cpus.mask);
	if (nd_disk_queue_new(&workers->proc_readers, control, &workers->proc_reader_place, "",
			      err) < 0 ||
	    nd_disk_queue_new(&workers->decoders, control, &workers->decoder_place, "", err) < 0) {
		nd_stall_workers_stop(workers);
		return err->code;
	}
	*result = workers;
	return 0;
}

/* Only a fatal signal ends a hung read of /proc, and its job must return to a loop that still
 * exists, so this waits. */
static void stop_proc_readers(struct nd_stall_workers *workers)
{
	pid_t process = workers->mappers.reading;

	if (process && nd_disk_queue_busy_since(workers->proc_readers) < nd_now() - ND_SECOND)
		nd_log_warning("waiting for a read of process %d in /proc to end", process);
	nd_disk_queue_free(workers->proc_readers);
}

void nd_stall_workers_stop(struct nd_stall_workers *workers)
{
	if (!workers)
		return;
	if (workers->proc_readers)
		stop_proc_readers(workers);
	if (workers->decoders)
		nd_disk_queue_free(workers->decoders);
	nd_ring_mappers_deinit(&workers->mappers);
	free(workers);
}

void nd_stall_worker_drop_priority(void)
{
	if (sched_getscheduler(0) == SCHED_FIFO)
		pthread_setschedparam(pthread_self(), SCHED_OTHER, &(struct sched_param){0});
}
