/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/flight/flight.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/service/flight/firing.h"

#include <grp.h>

#define DEFAULT_QUOTA_IN_RESERVES 16

enum {
	FIRINGS_PER_STEP = 1024 /* more than the socket holds */
};

/* The service's holder has the fire socket with it, so programs keep their descriptors. */
struct socket_slot {
	char path[PATH_MAX];
	gid_t group;
};

struct nd_flight {
	struct nd_flight_setup setup;
	struct nd_flight_output output;
	struct nd_schedule schedule;
	struct nd_trigger_listener listener;
	int socket;
	struct socket_slot *slot;
	struct nd_watch socket_watch;

	enum {
		OPEN,
		CLOSING, /* firings of triggers may still be in the mailbox */
		FINISHING,
		CLOSED,
	} state;
	struct nd_task last_firing;
	sem_t has_closed;
};

struct posted_firing {
	struct nd_task task;
	struct nd_flight *flight;
	struct nd_firing firing;
	struct nd_snapshot_waiter *waiter;
};

static const struct nd_flight_settings *settings_of(const struct nd_flight *flight)
{
	return flight->output.settings;
}

/* Firing */

static int check_can_fire(const struct nd_flight *flight, struct nd_error *err)
{
	if (!*settings_of(flight)->output)
		return nd_reject(
			err, -EINVAL,
			"the flight recorder has no 'output', and serves only `lttng snapshot record`");
	if (flight->output.top < 0)
		return nd_reject(err, -EBUSY, "the flight recorder does not have its output");
	if (!flight->output.ftrace && settings_of(flight)->session_count == 0)
		return nd_reject(
			err, -EINVAL,
			"the flight recorder has no 'sessions', and only `numadrain run` records ftrace");
	return flight->state < FINISHING ? 0 : nd_reject(err, -ESHUTDOWN, "numadrain is stopping");
}

static void fire(struct nd_flight *flight, const struct nd_firing *firing,
		 struct nd_snapshot_waiter *waiter)
{
	struct nd_error err;

	if (check_can_fire(flight, &err) == 0) {
		nd_schedule_fire(&flight->schedule, firing, waiter);
	} else if (waiter) {
		waiter->error = err;
		sem_post(&waiter->done);
	} else {
		nd_log_warning_once("a firing gets no snapshot: %s", err.text);
	}
}

static void socket_readable(struct nd_watch *watch, uint32_t events)
{
	struct nd_flight *flight = ND_CONTAINER_OF(watch, struct nd_flight, socket_watch);
	struct nd_firing firing;

	for (unsigned i = 0;
	     i < FIRINGS_PER_STEP && nd_fire_socket_receive(flight->socket, &firing); i++)
		fire(flight, &firing, NULL);
}

void nd_flight_take_signal(struct nd_flight *flight, pid_t sender)
{
	fire(flight,
	     &(struct nd_firing){
		     .cause = ND_FIRED_BY_SIGNAL, .time = nd_now(), .count = 1, .pid = sender},
	     NULL);
}

static void firing_arrived(struct nd_task *task)
{
	ND_CLEANUP(nd_freep)
	struct posted_firing *posted = ND_CONTAINER_OF(task, struct posted_firing, task);

	fire(posted->flight, &posted->firing, posted->waiter);
}

static int post_firing(struct nd_flight *flight, const struct nd_firing *firing,
		       struct nd_snapshot_waiter *waiter, struct nd_error *err)
{
	struct posted_firing *posted = malloc(sizeof(*posted));

	if (!posted)
		return nd_fail(err, -ENOMEM, "firing");
	*posted = (struct posted_firing){{.run = firing_arrived}, flight, *firing, waiter};
	nd_loop_post(flight->setup.loop, &posted->task);
	return 0;
}

static void trigger_fired(struct nd_trigger_listener *listener,
			  const struct nd_trigger_settings *trigger,
			  const struct nd_late_pair *longest, uint64_t count)
{
	const struct nd_firing firing = {.cause = ND_FIRED_BY_LATENCY,
					 .time = longest->time,
					 .count = count,
					 .trigger = trigger,
					 .pair = *longest};
	struct nd_error err;

	if (post_firing(ND_CONTAINER_OF(listener, struct nd_flight, listener), &firing, NULL,
			&err) < 0)
		nd_log_error("%s", err.text);
}

int nd_flight_snapshot(struct nd_flight *flight, pid_t client, const char *reason,
		       char name[ND_CHUNK_NAME_SIZE], struct nd_error *err)
{
	struct nd_firing firing = {
		.cause = ND_FIRED_BY_COMMAND, .time = nd_now(), .count = 1, .pid = client};
	struct nd_snapshot_waiter waiter = {0};

	snprintf(firing.reason, sizeof(firing.reason), "%s", reason);
	sem_init(&waiter.done, 0, 0);
	if (post_firing(flight, &firing, &waiter, &waiter.error) == 0)
		TEMP_FAILURE_RETRY(sem_wait(&waiter.done));
	sem_destroy(&waiter.done);
	stpcpy(name, waiter.name);
	*err = waiter.error;
	return err->code;
}

struct nd_flight_status nd_flight_count(struct nd_flight *flight)
{
	return nd_schedule_count(&flight->schedule);
}

/* Closing */

static void close_if_done(struct nd_schedule *schedule)
{
	struct nd_flight *flight = ND_CONTAINER_OF(schedule, struct nd_flight, schedule);

	if (flight->state != FINISHING || !cds_list_empty(&schedule->queue))
		return;
	flight->state = CLOSED;
	sem_post(&flight->has_closed);
	nd_loop_post(flight->setup.loop, flight->setup.closed);
}

static void no_more_firings(struct nd_task *task)
{
	struct nd_flight *flight = ND_CONTAINER_OF(task, struct nd_flight, last_firing);

	flight->state = FINISHING;
	nd_schedule_expedite(&flight->schedule);
	close_if_done(&flight->schedule);
}

static void close_socket(struct nd_flight *flight, bool stays)
{
	if (flight->socket < 0)
		return;
	nd_loop_cancel_watch(flight->setup.loop, &flight->socket_watch);
	nd_closep(&flight->socket);
	if (stays && nd_slot_as_parent(flight->slot).state)
		return;
	unlink(flight->slot->path);
	nd_slot_free(flight->slot);
}

void nd_flight_close(struct nd_flight *flight, bool stays)
{
	if (flight->state != OPEN)
		return;
	flight->state = CLOSING;
	if (flight->output.ftrace)
		nd_ftrace_stop_triggers(flight->output.ftrace);
	socket_readable(&flight->socket_watch, 0);
	close_socket(flight, stays);
	nd_loop_post(flight->setup.loop, &flight->last_firing);
}

static void close_for_other_thread(void *flight)
{
	nd_flight_close(flight, false);
}

void nd_flight_await_closing(struct nd_flight *flight)
{
	nd_loop_call(flight->setup.loop, close_for_other_thread, flight);
	TEMP_FAILURE_RETRY(sem_wait(&flight->has_closed));
	sem_post(&flight->has_closed); /* for the next who waits */
}

/* Starting */

static int find_group(const struct nd_flight_settings *settings, gid_t *id, struct nd_error *err)
{
	const struct group *group = *settings->group ? getgrnam(settings->group) : NULL;

	*id = group ? group->gr_gid : ND_NO_GROUP;
	if (*settings->group && !group)
		return nd_reject(err, -ENOENT, "there is no group '%s'", settings->group);
	return 0;
}

int nd_flight_check(const struct nd_flight_settings *settings, struct nd_error *err)
{
	return find_group(settings, &(gid_t){0}, err) < 0 ? nd_wrap(err, "flight_recorder") : 0;
}

struct history_call {
	struct nd_flight *flight;
	struct nd_stream_home *home;
	struct nd_error *err;
	int result;
};

/* With a collector, history gets half of the reserve: packets to be sent wait in the other. */
static void open_histories(void *argument)
{
	struct history_call *call = argument;
	const struct nd_service_settings *service = &call->flight->setup.engine->plan->service;
	struct nd_histories *histories = &call->home->histories;

	call->result = nd_histories_init(histories, &call->home->reserve,
					 service->relay.collector_count > 0 ? 2 : 1,
					 service->flight.before, service->flight.after, call->err);
	call->flight->output.quota +=
		DEFAULT_QUOTA_IN_RESERVES * histories->room * histories->sharers;
}

/* One whose settings have changed is removed. */
static void adopt_socket(struct nd_flight *flight, const char *path, struct nd_state *state)
{
	struct socket_slot *slot = nd_slot_next(nd_state_top(state), ND_SLOT_FIRE_SOCKET, NULL);

	if (!slot)
		return;

	ND_CLEANUP(nd_passed_fds_close) struct nd_passed_fds kept = nd_slot_take_fds(slot);
	if (kept.count > 0 && strcmp(slot->path, path) == 0 &&
	    slot->group == flight->output.group && access(path, F_OK) == 0) {
		flight->slot = slot;
		flight->socket = nd_take_fd(&kept.fds[0]);
		return;
	}
	if (kept.count > 0)
		unlink(slot->path);
	nd_slot_free(slot);
}

static int make_socket(struct nd_flight *flight, const char *path, struct nd_state *state,
		       struct nd_error *err)
{
	struct socket_slot *slot = nd_slot_new(nd_state_top(state), sizeof(*slot));

	if (!slot)
		return nd_fail(err, -ENOMEM, "making a socket for %s", path);
	flight->socket = nd_fire_socket_open(path, flight->output.group, err);
	if (flight->socket < 0) {
		nd_slot_free(slot);
		return err->code;
	}
	snprintf(slot->path, sizeof(slot->path), "%s", path);
	slot->group = flight->output.group;
	nd_slot_keep_fds(slot, &(struct nd_passed_fds){.count = 1, .fds = {flight->socket}});
	nd_slot_publish(slot, ND_SLOT_FIRE_SOCKET);
	flight->slot = slot;
	return 0;
}

static int open_output(struct nd_flight *flight, const char *socket, struct nd_state *state,
		       struct nd_error *err)
{
	const struct nd_flight_settings *settings = settings_of(flight);
	struct nd_flight_output *output = &flight->output;

	output->quota = settings->quota ?: output->quota;
	if (output->top < 0)
		output->top = nd_output_folder_claim(settings->output, err);
	if (output->top < 0 || find_group(settings, &output->group, err) < 0)
		return err->code;
	if (!socket)
		return 0;
	adopt_socket(flight, socket, state);
	if (flight->socket < 0 && make_socket(flight, socket, state, err) < 0)
		return err->code;
	return nd_loop_watch(flight->setup.loop, &flight->socket_watch, flight->socket, EPOLLIN,
			     err);
}

int nd_flight_open(struct nd_flight *flight, const char *socket, struct nd_state *state,
		   struct nd_error *err)
{
	if (*settings_of(flight)->output && open_output(flight, socket, state, err) < 0)
		return nd_wrap(err, "flight_recorder");
	return 0;
}

int nd_flight_start(struct nd_flight **result, const struct nd_flight_setup *setup,
		    struct nd_error *err)
{
	struct nd_flight *flight = *result = malloc(sizeof(*flight));
	struct history_call call = {.flight = flight, .err = err};

	if (!flight)
		return nd_fail(err, -ENOMEM, "flight_recorder");
	*flight = (struct nd_flight){
		.setup = *setup,
		.output = {.settings = &setup->engine->plan->service.flight,
			   .engine = setup->engine,
			   .top = -1},
		.listener.fired = trigger_fired,
		.socket = -1,
		.socket_watch.ready = socket_readable,
		.last_firing.run = no_more_firings,
	};
	sem_init(&flight->has_closed, 0, 0);
	nd_flight_sessions_init(&flight->output.sessions, setup->output);
	nd_schedule_init(&flight->schedule, &flight->output, setup->loop);
	flight->schedule.became_idle = close_if_done;

	for (size_t i = 0; call.result == 0 && i < setup->engine->drain_count; i++) {
		call.home = nd_drain_home(setup->engine->drains[i]);
		nd_loop_call(call.home->loop, open_histories, &call);
	}
	return call.result < 0 ? nd_wrap(err, "flight_recorder") : 0;
}

struct nd_output *nd_flight_sessions_output(struct nd_flight *flight)
{
	return &flight->output.sessions.output;
}

struct nd_trigger_listener *nd_flight_listener(struct nd_flight *flight)
{
	return &flight->listener;
}

void nd_flight_set_ftrace(struct nd_flight *flight, struct nd_ftrace *source)
{
	flight->output.ftrace = source;
}

void nd_flight_free(struct nd_flight *flight)
{
	if (!flight)
		return;
	close_socket(flight, true);
	nd_closep(&flight->output.top);
	sem_destroy(&flight->has_closed);
	free(flight);
}
