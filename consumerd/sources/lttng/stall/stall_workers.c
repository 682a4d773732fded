/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stall/stall_workers.h"

#include "common/clock.h"
#include "common/log.h"

#include <errno.h>
#include <stdlib.h>

int nd_stall_workers_start(struct nd_stall_workers **result, struct nd_loop *control,
			   struct nd_requester *requester, struct nd_error *err)
{
	struct nd_stall_workers *all = malloc(sizeof(*all));

	if (!all)
		return nd_fail(err, -ENOMEM, "preparing for stalled rings");
	*all = (struct nd_stall_workers){
		.requester = requester,
		.mappers.lock = PTHREAD_MUTEX_INITIALIZER,
		.witness_place = {.name = "nd-witness", .cpus = &all->cpus},
		.decoder_place = {.name = "nd-salvage", .cpus = &all->cpus},
	};
	sched_getaffinity(0, sizeof(all->cpus.mask), all->cpus.mask);
	if (nd_disk_queue_new(&all->witnesses, control, &all->witness_place, "", err) < 0 ||
	    nd_disk_queue_new(&all->decoders, control, &all->decoder_place, "", err) < 0) {
		nd_stall_workers_stop(all);
		return err->code;
	}
	*result = all;
	return 0;
}

/* Only a fatal signal ends such a read, and its job must return to a loop that still exists. */
static void stop_witnesses(struct nd_stall_workers *all)
{
	pid_t process = all->mappers.reading;

	if (process && nd_disk_queue_busy_since(all->witnesses) < nd_now() - ND_SECOND)
		nd_log_warning("waiting for a read of process %d in /proc to end", process);
	nd_disk_queue_free(all->witnesses);
}

void nd_stall_workers_stop(struct nd_stall_workers *all)
{
	if (!all)
		return;
	if (all->witnesses)
		stop_witnesses(all);
	if (all->decoders)
		nd_disk_queue_free(all->decoders);
	nd_ring_mappers_deinit(&all->mappers);
	free(all);
}

void nd_stall_worker_give_way(void)
{
	if (sched_getscheduler(0) == SCHED_FIFO)
		pthread_setschedparam(pthread_self(), SCHED_OTHER, &(struct sched_param){0});
}
