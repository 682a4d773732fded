/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stall/stall_workers.h"

#include "common/clock.h"
#include "common/log.h"

#include <errno.h>
#include <stdlib.h>

int nd_inspectors_start(struct nd_inspectors **result, struct nd_loop *control,
			struct nd_requester *requester, struct nd_error *err)
{
	struct nd_inspectors *all = malloc(sizeof(*all));

	if (!all)
		return nd_fail(err, -ENOMEM, "preparing for stalled rings");
	*all = (struct nd_inspectors){
		.requester = requester,
		.census.lock = PTHREAD_MUTEX_INITIALIZER,
		.witness_place = {.name = "nd-witness", .cpus = &all->cpus},
		.decoder_place = {.name = "nd-salvage", .cpus = &all->cpus},
	};
	sched_getaffinity(0, sizeof(all->cpus.mask), all->cpus.mask);
	if (nd_lane_new(&all->witnesses, control, &all->witness_place, "", err) < 0 ||
	    nd_lane_new(&all->decoders, control, &all->decoder_place, "", err) < 0) {
		nd_inspectors_stop(all);
		return err->code;
	}
	*result = all;
	return 0;
}

/* Only a fatal signal ends such a read, and its job must return to a loop that still exists. */
static void stop_witnesses(struct nd_inspectors *all)
{
	pid_t process = all->census.reading;

	if (process && nd_lane_busy_since(all->witnesses) < nd_now() - ND_SECOND)
		nd_log_warning("waiting for a read of process %d in /proc to end", process);
	nd_lane_free(all->witnesses);
}

void nd_inspectors_stop(struct nd_inspectors *all)
{
	if (!all)
		return;
	if (all->witnesses)
		stop_witnesses(all);
	if (all->decoders)
		nd_lane_free(all->decoders);
	nd_census_deinit(&all->census);
	free(all);
}

void nd_inspector_give_way(void)
{
	if (sched_getscheduler(0) == SCHED_FIFO)
		pthread_setschedparam(pthread_self(), SCHED_OTHER, &(struct sched_param){0});
}
