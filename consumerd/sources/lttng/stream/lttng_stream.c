/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stream/lttng_stream.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct nd_tap *tap_of(struct nd_stream *stream)
{
	return ND_CONTAINER_OF(stream, struct nd_tap, stream);
}

int nd_tap_init(struct nd_tap *tap, const struct nd_tap_ops *ops,
		const struct nd_source_ops *source, const struct nd_tap_place *place,
		unsigned depth, struct nd_error *err)
{
	*tap = (struct nd_tap){
		.ops = ops,
		.drain = place->drain,
		.cpu = place->cpu,
		.monitored = place->monitored,
		.drained = place->monitored,
		.live = place->live,
		.pivots = CDS_LIST_HEAD_INIT(tap->pivots),
	};
	if (asprintf(&tap->label, "session %" PRIu64 ", %s/%s", place->session,
		     *place->directory ? place->directory : "kernel", place->name) < 0) {
		tap->label = NULL;
		return nd_fail(err, -ENOMEM, "making stream %s", place->name);
	}
	tap->name = strrchr(tap->label, '/') + 1;
	return nd_stream_init(&tap->stream, source, nd_drain_home(place->drain), depth, err);
}

void nd_tap_deinit(struct nd_tap *tap)
{
	struct nd_lineage *lineage = tap->lineage;

	if (lineage)
		lineage->ops->release(lineage);
	nd_stream_deinit(&tap->stream);
	free(tap->label);
}

struct nd_pivot *nd_tap_next_pivot(struct nd_tap *tap)
{
	if (cds_list_empty(&tap->pivots))
		return NULL;
	return cds_list_first_entry(&tap->pivots, struct nd_pivot, link);
}

void nd_tap_pass_pivot(struct nd_tap *tap, struct nd_pivot *pivot)
{
	cds_list_del(&pivot->link);
	nd_stream_switch_sink(&tap->stream, pivot->sink);
	free(pivot);
}

void nd_tap_end(struct nd_tap *tap)
{
	struct nd_pivot *pivot, *next;

	cds_list_for_each_entry_safe(pivot, next, &tap->pivots, link)
		nd_tap_pass_pivot(tap, pivot);
	nd_loop_cancel_watch(tap->stream.loop, &tap->watch);
	nd_stream_end(&tap->stream);
}

void nd_tap_erase_chunk(struct nd_tap *tap, uint64_t chunk)
{
	struct nd_pivot *pivot;

	cds_list_for_each_entry(pivot, &tap->pivots, link)
		if (pivot->sink)
			pivot->sink->erased |= pivot->sink->chunk == chunk;
	nd_stream_erase_chunk(&tap->stream, chunk);
}

void nd_tap_sink_closed(struct nd_stream *stream, bool whole)
{
	struct nd_tap *tap = tap_of(stream);
	struct nd_snapshot *snapshot = tap->snapshot;

	if (!snapshot)
		return;
	tap->snapshot = NULL;
	nd_stream_lift_deadline(stream);
	nd_recall_report(&snapshot->recall, whole, tap->window);
}

void nd_tap_finish(struct nd_stream *stream)
{
	tap_of(stream)->orphaned = true;
	tap_of(stream)->ops->finish(tap_of(stream));
}

void nd_tap_finished(struct nd_stream *stream)
{
	nd_loop_post(tap_of(stream)->control, &tap_of(stream)->ended);
}

void nd_pivot_abandon(struct nd_pivot *pivot)
{
	if (pivot && pivot->sink)
		pivot->sink->ops->abandon(pivot->sink);
	free(pivot);
}
