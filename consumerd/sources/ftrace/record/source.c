/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/formats/dat/head.h"
#include "consumerd/sources/ftrace/instance/scope.h"
#include "consumerd/sources/ftrace/record/state.h"

#include <errno.h>
#include <stdio.h>

/* The kernel keeps only the latest task names, so they are saved this often. */
#define TICK (2 * ND_SECOND)
#define MIN_TASK_MEMORY (60 * ND_SECOND)
#define RETRY_PERIOD (20 * ND_MILLISECOND)

static void rotate_if_due(struct nd_ftrace *source);

int nd_ftrace_set_tracing(struct nd_ftrace *source, bool on, struct nd_error *err)
{
	if (source->tracing == on)
		return 0;
	if (nd_ftrace_instance_switch(&source->instance, on, err) < 0)
		return err->code;
	source->tracing = on;
	nd_file_watch_take(&source->auditor.file_watch, &(struct nd_ftrace_findings){0});
	return 0;
}

static void chunk_finished(struct nd_task *task)
{
	struct nd_ftrace_chunk *chunk = ND_CONTAINER_OF(task, struct nd_ftrace_chunk, finished);
	struct nd_ftrace *source = chunk->owner;

	nd_ftrace_chunk_free(chunk);
	source->chunks_closing--;
	if (!source->rotation_is_failing)
		rotate_if_due(source);
}

static void chunk_is_full(struct nd_task *task)
{
	struct nd_ftrace_chunk *chunk = ND_CONTAINER_OF(task, struct nd_ftrace_chunk, gauge.full);
	struct nd_ftrace *source = chunk->owner;

	source->rotation_is_due |= chunk == source->chunk;
	rotate_if_due(source);
}

static void rotation_timer_expired(struct nd_timer *timer)
{
	struct nd_ftrace *source = ND_CONTAINER_OF(timer, struct nd_ftrace, rotation_timer);

	source->rotation_is_due |= source->chunk->gauge.bytes > 0;
	nd_loop_set_timer(source->loop, timer, source->setup.settings->rotate.time);
	rotate_if_due(source);
}

static void close_chunk(struct nd_ftrace *source, struct nd_ftrace_chunk *chunk)
{
	source->chunks_closing++;
	nd_ftrace_chunk_close(chunk, chunk == source->chunk);
}

static char *read_task_names(struct nd_ftrace *source, struct nd_error *err)
{
	char *text = nd_namer_read(&source->namer, err);

	if (text && source->setup.flight)
		nd_recent_tasks_learn(&source->recent_tasks, text, nd_now());
	if (!text || !source->chunk_lacks_tasks || !source->chunk)
		return text;
	free(text);
	source->chunk_lacks_tasks = false;
	text = nd_recent_tasks_text(&source->recent_tasks);
	if (!text)
		nd_fail(err, -ENOMEM, "listing them");
	return text;
}

/* `next` is a chunk that is about to follow the present one, or NULL. */
static void note_tasks(struct nd_ftrace *source, struct nd_ftrace_chunk *next)
{
	struct nd_error err;

	pthread_mutex_lock(&source->lock);
	ND_CLEANUP(nd_freep) char *text = read_task_names(source, &err);
	pthread_mutex_unlock(&source->lock);

	if (!text || (source->chunk && nd_ftrace_chunk_add_tasks(source->chunk, text, &err) < 0) ||
	    (next && nd_ftrace_chunk_add_tasks(next, text, &err) < 0))
		nd_log_warning_once("ftrace: some tasks will have no name: %s", err.text);
}

uint64_t nd_ftrace_head_size(struct nd_ftrace *source)
{
	pthread_mutex_lock(&source->lock);
	uint64_t size = nd_dat_head_size(&source->descriptions.current.heading,
					 source->instance.rings.cpu_count);
	pthread_mutex_unlock(&source->lock);
	return size;
}

static void refresh_descriptions(struct nd_ftrace *source)
{
	struct nd_error err;

	pthread_mutex_lock(&source->lock);
	if (nd_ftrace_descriptions_refresh(&source->descriptions, &source->instance.events, &err) <
	    0)
		nd_log_warning_once("ftrace: modules that have gone keep their symbols: %s",
				    err.text);
	pthread_mutex_unlock(&source->lock);
}

/* Sends the streams to a new chunk, and closes the one that they had. */
static int begin_chunk(struct nd_ftrace *source, struct nd_error *err)
{
	const struct nd_ftrace_rotation *limits = &source->setup.settings->rotate;
	struct nd_ftrace_chunk *chunk = nd_ftrace_chunk_new(&source->instance.rings);

	if (!chunk)
		return nd_fail(err, -ENOMEM, "beginning a chunk");
	chunk->owner = source;
	chunk->gauge.home = source->loop;
	chunk->gauge.limit = limits->size ?: UINT64_MAX;
	chunk->gauge.full.run = chunk_is_full;
	chunk->finished.run = chunk_finished;

	refresh_descriptions(source);
	if (nd_ftrace_chunk_create(chunk, source->setup.store, nd_ftrace_head_size(source), err) <
		    0 ||
	    nd_ftrace_chunk_open(chunk, source->setup.engine, &source->instance.rings,
				 &source->descriptions.current, err) < 0) {
		if (chunk->trace_chunk)
			close_chunk(source, chunk);
		else
			nd_ftrace_chunk_free(chunk);
		return err->code;
	}
	for (size_t i = 0; i < source->member_count; i++)
		nd_ftrace_node_switch(&source->members[i].node, chunk->sinks, &chunk->gauge);
	note_tasks(source, chunk);
	if (source->chunk)
		close_chunk(source, source->chunk);
	source->chunk = chunk;
	if (limits->time > 0)
		nd_loop_set_timer(source->loop, &source->rotation_timer, limits->time);
	return 0;
}

/* Rotates only when no chunk is closing and the present one's description is stored. A stuck or
 * full disk then makes one long chunk, rather than many that cannot be finished. */
static void rotate_if_due(struct nd_ftrace *source)
{
	struct nd_error err;

	if (!source->rotation_is_due || !source->chunk || source->chunks_closing > 0 ||
	    source->stopping)
		return;
	if (!nd_byte_source_is_stored(source->chunk->description)) {
		nd_loop_set_timer(source->loop, &source->retry, RETRY_PERIOD);
		return;
	}
	nd_auditor_audit(source);

	bool failed = begin_chunk(source, &err) < 0;
	if (failed && !source->rotation_is_failing)
		nd_log_error("ftrace: the present chunk goes on, as no other can begin: %s",
			     err.text);
	source->rotation_is_due = source->rotation_is_failing = failed;
}

static void retry(struct nd_timer *timer)
{
	rotate_if_due(ND_CONTAINER_OF(timer, struct nd_ftrace, retry));
}

static void stop_tracing_if_unfollowed(struct nd_ftrace *source)
{
	struct nd_error err;
	unsigned followers = 0;

	pthread_mutex_lock(&source->lock);
	for (size_t i = 0; i < source->member_count; i++)
		followers += source->members[i].node.follower_count;
	if (followers == 0 && nd_ftrace_set_tracing(source, false, &err) < 0)
		nd_log_warning_once("ftrace: %s", err.text);
	pthread_mutex_unlock(&source->lock);
}

static void tick(struct nd_timer *timer)
{
	struct nd_ftrace *source = ND_CONTAINER_OF(timer, struct nd_ftrace, tick);

	nd_loop_set_tick(source->loop, timer, TICK);
	rotate_if_due(source);
	if (source->chunk || source->setup.flight)
		note_tasks(source, NULL);
	else
		stop_tracing_if_unfollowed(source);
}

static void member_ended(struct nd_task *task)
{
	ND_CONTAINER_OF(task, struct nd_ftrace_member, ended)->source->members_running--;
}

static void stop(struct nd_task *task)
{
	struct nd_ftrace *source = ND_CONTAINER_OF(task, struct nd_ftrace, stop);
	struct nd_error err;

	nd_auditor_stop(source);
	pthread_mutex_lock(&source->lock);
	source->stopping = true;
	if (!source->stays && nd_ftrace_set_tracing(source, false, &err) < 0)
		nd_log_error("ftrace: %s", err.text);
	pthread_mutex_unlock(&source->lock);

	nd_loop_cancel_timer(source->loop, &source->tick);
	nd_loop_cancel_timer(source->loop, &source->rotation_timer);
	for (struct nd_ftrace_member *member = source->members;
	     member < source->members + source->member_count; member++)
		nd_ftrace_node_end(&member->node, source->stays, source->loop, &member->ended);
	if (source->chunk) {
		note_tasks(source, NULL);
		close_chunk(source, ND_TAKE(source->chunk));
	}
}

static void run_until_ended(struct nd_ftrace *source)
{
	while (source->members_running > 0 || source->chunks_closing > 0)
		nd_loop_step(source->loop);
}

static void *run(void *argument)
{
	struct nd_ftrace *source = argument;

	nd_loop_set_tick(source->loop, &source->tick, TICK);
	run_until_ended(source);
	nd_loop_post(source->setup.home, source->setup.ended);
	return NULL;
}

static int prepare(struct nd_ftrace *source, struct nd_error *err)
{
	const struct nd_ftrace_setup *setup = &source->setup;
	struct nd_io *io;

	if (nd_ftrace_open_instance(source, err) < 0 ||
	    nd_ftrace_descriptions_init(&source->descriptions, &source->instance,
					setup->settings->clock, err) < 0 ||
	    nd_io_sync_new(&io, err) < 0 || nd_loop_new(&source->loop, io, err) < 0)
		return err->code;

	source->members = calloc(setup->engine->drain_count, sizeof(*source->members));
	if (!source->members)
		return nd_fail(err, -ENOMEM, "making its streams");
	for (size_t i = 0; i < setup->engine->drain_count; i++) {
		struct nd_ftrace_member *member = &source->members[source->member_count++];

		member->source = source;
		member->ended.run = member_ended;
		if (nd_ftrace_node_init(&member->node, setup->engine, i, &source->instance, err) <
		    0)
			return err->code;
	}
	return nd_ftrace_keep_streams(source, err);
}

static int start_triggers(struct nd_ftrace *source, struct nd_error *err)
{
	const struct nd_ftrace_setup *setup = &source->setup;
	char name[64];

	for (size_t i = 0; setup->flight && i < setup->flight->trigger_count; i++) {
		snprintf(name, sizeof(name), "%s.%zu",
			 tracefs_instance_get_name(source->instance.handle), i);
		if (nd_trigger_start(&source->triggers[i], setup->engine->plan,
				     &setup->flight->triggers[i], name, setup->listener, err) < 0)
			return err->code;
	}
	return 0;
}

static int begin_recording(struct nd_ftrace *source, struct nd_error *err)
{
	if (source->setup.store && begin_chunk(source, err) < 0)
		return err->code;
	for (size_t i = 0; i < source->member_count; i++)
		nd_ftrace_node_begin_reading(&source->members[i].node);
	return 0;
}

static int start_tracing(struct nd_ftrace *source, struct nd_error *err)
{
	const struct nd_ftrace_setup *setup = &source->setup;

	if ((setup->store || setup->flight) &&
	    nd_namer_start(&source->namer, setup->engine->plan, &source->instance, err) < 0)
		nd_log_warning("ftrace: short-lived tasks may have no name: %s", err->text);
	if (begin_recording(source, err) < 0)
		return err->code;
	nd_auditor_start(source);
	if ((setup->store || setup->flight) && nd_ftrace_set_tracing(source, true, err) < 0)
		return err->code;
	return start_triggers(source, err);
}

static void start_nodes(struct nd_ftrace *source)
{
	for (; source->members_running < source->member_count; source->members_running++)
		nd_ftrace_node_start(&source->members[source->members_running].node,
				     source->setup.flight);
}

/* No other thread knows of it yet. */
static int begin(struct nd_ftrace *source, struct nd_error *err)
{
	start_nodes(source);
	source->has_thread = start_tracing(source, err) == 0 &&
			     nd_thread_start(&source->thread, "nd-ftrace", run, source, err) == 0;
	if (source->has_thread)
		return 0;
	stop(&source->stop);
	run_until_ended(source);
	return err->code;
}

/* NULL without memory. */
static struct nd_ftrace *new_source(const struct nd_ftrace_setup *setup,
				    struct nd_ftrace_slot *slot)
{
	struct nd_ftrace *source = malloc(sizeof(*source));

	if (!source)
		return NULL;
	*source = (struct nd_ftrace){
		.slot = slot,
		.setup = *setup,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.namer = ND_NAMER_INIT,
		.auditor = ND_AUDITOR_INIT,
		.stop.run = stop,
		.tick.expire = tick,
		.retry.expire = retry,
		.rotation_timer.expire = rotation_timer_expired,
	};
	if (setup->flight)
		source->recent_tasks.span =
			MAX(2 * (setup->flight->before + setup->flight->after), MIN_TASK_MEMORY);
	return source;
}

/* Ends an instance whose settings are out of date, and stores what it has in a chunk of its own.
 * The new one is switched on just before, so an event of that moment is in both, not in neither. */
static int replace_instance(struct nd_ftrace *source, struct nd_ftrace_slot *slot,
			    struct nd_error *err)
{
	const struct nd_ftrace_settings settings = slot->settings;
	const struct nd_ftrace_setup setup = {.engine = source->setup.engine,
					      .settings = &settings,
					      .store = source->setup.store};
	struct nd_ftrace *old = new_source(&setup, slot);

	if (!old)
		return nd_fail(err, -ENOMEM, "finding its instance");

	int r = prepare(old, err);
	old->stays = false;
	if (r == 0 && setup.store) {
		r = nd_ftrace_set_tracing(source, true, err)
			    ?: nd_ftrace_set_tracing(old, false, err);
		start_nodes(old);
		r = r ?: begin_recording(old, err);
		stop(&old->stop);
		run_until_ended(old);
	}
	nd_ftrace_free(old);
	return r;
}

static int start(struct nd_ftrace *source, struct nd_error *err)
{
	const struct nd_ftrace_setup *setup = &source->setup;
	struct nd_ftrace_slot *slot;

	for (slot = NULL; (slot = nd_ftrace_next_kept(setup->state, slot));)
		if ((setup->store || setup->flight) && nd_ftrace_slot_fits(slot, setup->settings))
			source->slot = slot;
	if (prepare(source, err) < 0)
		return err->code;
	for (slot = NULL; (slot = nd_slot_next(nd_state_top(setup->state), ND_SLOT_FTRACE, slot));)
		if (slot != source->slot && replace_instance(source, slot, err) < 0)
			nd_log_error("ftrace: the last events of the earlier settings are lost: %s",
				     err->text);
	return begin(source, err);
}

int nd_ftrace_start(struct nd_ftrace **result, const struct nd_ftrace_setup *setup,
		    struct nd_error *err)
{
	struct nd_ftrace *source = new_source(setup, NULL);

	if (!source)
		return nd_fail(err, -ENOMEM, "ftrace");
	if (start(source, err) < 0) {
		nd_ftrace_free(source);
		return nd_wrap(err, "ftrace");
	}
	nd_log_debug("ftrace: recording in the instance %s",
		     tracefs_instance_get_name(source->instance.handle));
	*result = source;
	return 0;
}

void nd_ftrace_stop_triggers(struct nd_ftrace *source)
{
	for (size_t i = 0; i < ND_MAX_TRIGGERS; i++)
		nd_trigger_stop(source->triggers[i]);
}

void nd_ftrace_stop(struct nd_ftrace *source, bool stays)
{
	source->stays = stays && source->instance.is_held;
	nd_loop_post(source->loop, &source->stop);
}

void nd_ftrace_find_marker(const struct nd_ftrace *source, char path[ND_MARKER_PATH_SIZE])
{
	struct tracefs_instance *instance = source->instance.handle;

	*path = '\0';
	if (!tracefs_file_exists(instance, ND_COPY_MARKERS_OPTION))
		snprintf(path, ND_MARKER_PATH_SIZE, "%s/instances/%s/trace_marker",
			 tracefs_tracing_dir(), tracefs_instance_get_name(instance));
}

struct nd_tally nd_ftrace_tally(const struct nd_ftrace *source)
{
	struct nd_tally total = {0};

	for (size_t i = 0; i < source->member_count; i++)
		for (size_t stream = 0; stream < source->members[i].node.stream_count; stream++)
			nd_tally_add(&total, &source->members[i].node.streams[stream].base.tally);
	return total;
}

void nd_ftrace_free(struct nd_ftrace *source)
{
	if (!source)
		return;
	if (source->has_thread)
		pthread_join(source->thread, NULL);
	for (size_t i = 0; i < ND_MAX_TRIGGERS; i++)
		nd_trigger_free(source->triggers[i]);
	nd_recent_tasks_deinit(&source->recent_tasks);
	nd_loop_free(source->loop);
	nd_auditor_deinit(&source->auditor);
	nd_namer_deinit(&source->namer);
	nd_ftrace_descriptions_deinit(&source->descriptions);
	nd_ftrace_close_instance(source);
	free(source->members);
	free(source);
}
