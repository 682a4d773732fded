/* SPDX-License-Identifier: GPL-2.0-only */
/* The instance across a restart of the engine. The holder keeps it recording, and the next engine
 * reads its rings from where the last one stopped, into a new chunk. */
#include "common/cleanup.h"

#include "consumerd/engine/inherited.h"
#include "consumerd/sources/ftrace/record/state.h"
#include <errno.h>
#include <stdio.h>
#include <string.h>

struct nd_ftrace_slot *nd_ftrace_next_kept(struct nd_state *state,
					   const struct nd_ftrace_slot *previous)
{
	struct nd_ftrace_slot *slot = (struct nd_ftrace_slot *)previous;

	/* An engine that recorded no ftrace has had the holder close the descriptors. */
	while ((slot = nd_slot_next(nd_state_top(state), ND_SLOT_FTRACE, slot)) &&
	       !nd_slot_has_fds(slot))
		nd_slot_free(slot);
	return slot;
}

bool nd_ftrace_slot_fits(const struct nd_ftrace_slot *slot,
			 const struct nd_ftrace_settings *settings)
{
	const struct nd_ftrace_settings *kept = &slot->settings;
	bool fits = strcmp(kept->events, settings->events) == 0 &&
		    kept->buffer == settings->buffer && strcmp(kept->clock, settings->clock) == 0 &&
		    kept->filter_count == settings->filter_count;

	for (size_t i = 0; fits && i < kept->filter_count; i++)
		fits = strcmp(kept->filters[i].events, settings->filters[i].events) == 0 &&
		       strcmp(kept->filters[i].text, settings->filters[i].text) == 0;
	return fits;
}

static int make_instance(struct nd_ftrace *source, struct nd_error *err)
{
	const struct nd_ftrace_setup *setup = &source->setup;
	struct nd_ftrace_instance *instance = &source->instance;

	if (nd_ftrace_instance_init(instance, setup->engine->plan, setup->settings, NULL, err) < 0)
		return err->code;

	/* One that only traces for followers has nothing to record meanwhile. */
	struct nd_state *state = setup->store || setup->flight ? setup->state : NULL;
	struct nd_ftrace_slot *slot = source->slot =
		nd_slot_new(nd_state_top(state), sizeof(*slot));
	if (!slot)
		return nd_fail(err, -ENOMEM, "keeping its instance");
	snprintf(slot->name, sizeof(slot->name), "%s", tracefs_instance_get_name(instance->handle));
	slot->settings = *setup->settings;
	nd_slot_keep_fds(slot, &(struct nd_passed_fds){
				       .count = 2,
				       .fds = {instance->tracing_on_fd, instance->free_buffer_fd}});
	nd_slot_publish(slot, ND_SLOT_FTRACE);
	instance->is_held = state;
	return 0;
}

int nd_ftrace_open_instance(struct nd_ftrace *source, struct nd_error *err)
{
	if (!source->slot)
		return make_instance(source, err);

	const struct nd_passed_fds kept = nd_slot_take_fds(source->slot);
	source->stays = true; /* if its start fails too */
	int r = nd_ftrace_instance_adopt(&source->instance, source->setup.settings,
					 source->slot->name, &kept, err);
	source->instance.is_held = true;
	source->tracing = true; /* the auditor finds it if it was switched off meanwhile */
	return r;
}

static struct nd_ftrace_stream *stream_of(struct nd_ftrace *source, unsigned cpu)
{
	struct nd_ftrace_stream *stream =
		source->members[nd_plan_drain_of(source->setup.engine->plan, cpu)].node.streams;

	while (stream->cpu != cpu)
		stream++;
	return stream;
}

int nd_ftrace_keep_streams(struct nd_ftrace *source, struct nd_error *err)
{
	ND_CLEANUP(nd_inheritance_deinit) struct nd_inheritance inheritance = {0};
	const struct nd_slot_parent parent = nd_slot_as_parent(source->slot);
	const struct nd_ftrace_setup *setup = &source->setup;
	void *slot = NULL;

	if (parent.state && setup->flight) {
		nd_reserves_keep(setup->engine, parent.state);
		if (nd_inheritance_load(&inheritance, parent.state, setup->home, err) < 0)
			return err->code;
	}
	for (unsigned cpu = 0; cpu < source->instance.rings.cpu_count; cpu++) {
		struct nd_ftrace_stream *stream = stream_of(source, cpu);

		slot = nd_slot_next(parent, ND_SLOT_STREAM, slot)
			       ?: nd_slot_new(parent, sizeof(*stream->slot));
		if (!slot)
			return nd_fail(err, -ENOMEM, "making its streams");
		nd_slot_publish(slot, ND_SLOT_STREAM);
		stream->slot = slot;
		nd_inheritance_take(&inheritance, nd_slot_owner(slot), &stream->inherited);
	}
	return 0;
}

void nd_ftrace_close_instance(struct nd_ftrace *source)
{
	if (!source->stays) {
		nd_slot_free(source->slot);
		for (size_t i = 0; i < source->member_count; i++)
			for (size_t stream = 0; stream < source->members[i].node.stream_count;
			     stream++)
				nd_slot_free(source->members[i].node.streams[stream].slot);
	}
	for (size_t i = 0; i < source->member_count; i++)
		nd_ftrace_node_deinit(&source->members[i].node);
	nd_ftrace_instance_deinit(&source->instance, source->stays);
}
