/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/relayd/session.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "consumerd/sinks/relayd/chunk.h"
#include "consumerd/sinks/relayd/relayd.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>

#define DEFAULT_TIMEOUT (10 * ND_SECOND)

/* An idle connection outlasts as long an outage as Linux lets a busy one: a quarter of an hour. */
enum {
	KEEPALIVE_SECONDS = 10,
	KEEPALIVE_PROBES = 90,
};

static struct nd_relayd_session *session_of(struct nd_remote_session *remote)
{
	return ND_CONTAINER_OF(remote, struct nd_relayd_session, remote);
}

struct nd_relayd_session *nd_relayd_session_ref(struct nd_relayd_session *session)
{
	session->references++;
	return session;
}

/* Each connection is closed on its own thread, so this goes from one to the next. */
static void tear_down(struct nd_task *task)
{
	struct nd_relayd_session *session =
		ND_CONTAINER_OF(task, struct nd_relayd_session, teardown);

	if (session->closed_count < session->data_count) {
		nd_relayd_data_close(&session->data[session->closed_count++]);
		nd_loop_post(session->closed_count < session->data_count
				     ? session->data[session->closed_count].loop
				     : session->control.loop,
			     task);
		return;
	}
	nd_relayd_control_close(&session->control);
	for (size_t i = 0; i < session->spare_count; i++)
		nd_closep(&(int){session->spares[i].socket});
	free(session->spares);
	nd_loop_post(session->home, session->finished);
	free(session);
}

void nd_relayd_session_unref(struct nd_relayd_session *session)
{
	if (--session->references == 0)
		nd_loop_post(session->data[0].loop, &session->teardown);
}

static bool ref_unless_ended(struct nd_relayd_session *session)
{
	unsigned seen = session->references;

	while (seen > 0 && !atomic_compare_exchange_weak(&session->references, &seen, seen + 1))
		continue;
	return seen > 0;
}

static void control_failed(struct nd_task *task)
{
	struct nd_relayd_session *session =
		ND_CONTAINER_OF(task, struct nd_relayd_session, control_failure);

	nd_relayd_control_close(&session->control);
	nd_relayd_queue_review(&session->queue);
}

/* The reference puts these tasks ahead of the teardown on every thread. */
void nd_relayd_session_fail(struct nd_relayd_session *session, const struct nd_error *err)
{
	if (!ref_unless_ended(session))
		return;
	if (atomic_compare_exchange_strong(&session->failure, &(int){0}, -err->code)) {
		nd_log_error("%s: nothing more can be sent to it: %s", session->label, err->text);
		nd_loop_post(session->control.loop, &session->control_failure);
		for (size_t i = 0; i < session->data_count; i++)
			nd_loop_post(session->data[i].loop, &session->data[i].failure);
	}
	nd_relayd_session_unref(session);
}

void nd_relayd_session_note_silence(struct nd_relayd_session *session, uint64_t since)
{
	uint64_t now = nd_now(), stop_pending_since = session->stop_pending_since;
	double seconds = (double)(now - since) / ND_SECOND;
	struct nd_error err;

	if (now - since < session->silence_timeout)
		return;
	if (session->times_out && stop_pending_since < now &&
	    now - stop_pending_since >= session->silence_timeout) {
		nd_reject(&err, -ETIMEDOUT, "it has been silent for %.0f s", seconds);
		nd_relayd_session_fail(session, &err);
	} else if (!atomic_exchange(&session->silence_logged, true)) {
		nd_log_warning("%s: it has been silent for %.0f s; packets wait for it",
			       session->label, seconds);
	}
}

void nd_relayd_keep_alive(int socket)
{
	setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
	setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_SECONDS}, sizeof(int));
	setsockopt(socket, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEPALIVE_PROBES}, sizeof(int));
	setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
}

int nd_relayd_session_route(struct nd_relayd_session *session,
			    const struct nd_sink_request *request, struct nd_relayd_data **data,
			    struct nd_disk_queue **disk_queue, struct nd_error *err)
{
	const struct nd_plan *plan = session->engine->plan;
	int interface = session->is_local || request->content == ND_CONTENT_METADATA
				? -1
				: nd_plan_interface_of(plan, request->cpu, request->disk_shift);
	size_t drain = nd_plan_drain_of(plan, request->cpu);
	char path[sizeof(session->host) + IF_NAMESIZE + 16];

	*data = &session->data[drain * (plan->interface_count + 1) + (size_t)(interface + 1)];
	snprintf(path, sizeof(path), "net://%s%s%s", session->host, interface < 0 ? "" : " via ",
		 interface < 0 ? "" : plan->interfaces[interface].name);
	return nd_drain_disk_queue(request->drain, (struct nd_disk_queue_key){0}, path, disk_queue,
				   err);
}

static int make_chunk(struct nd_remote_session *remote, const struct nd_chunk_facts *facts,
		      enum nd_chunk_past past, struct nd_trace_chunk **chunk, struct nd_error *err)
{
	return nd_relayd_chunk_new(session_of(remote), facts, past, chunk, err);
}

static bool has_failed(struct nd_remote_session *remote)
{
	return session_of(remote)->failure;
}

static void set_stop_pending(struct nd_remote_session *remote, bool stop_pending)
{
	struct nd_relayd_session *session = session_of(remote);

	session->stop_pending_since =
		stop_pending ? MIN(session->stop_pending_since, nd_now()) : ND_NEVER;
}

static void release(struct nd_remote_session *remote, struct nd_task *finished)
{
	set_stop_pending(remote, true);
	session_of(remote)->finished = finished;
	nd_relayd_session_unref(session_of(remote));
}

static void start(struct nd_task *task)
{
	struct nd_relayd_session *session = ND_CONTAINER_OF(task, struct nd_relayd_session, start);

	if (session->control.socket >= 0)
		nd_relayd_control_start(&session->control);
}

int nd_relayd_session_take_spare(struct nd_relayd_session *session, const char *interface)
{
	int socket = -1;

	for (size_t i = 0; i < session->spare_count && socket < 0; i++)
		if (strcmp(session->spares[i].interface, interface ?: "") == 0)
			socket = atomic_exchange(&session->spares[i].socket, -1);
	return socket;
}

/* Takes `socket`, on failure too. */
static int add_spare(struct nd_relayd_session *session, int socket, struct nd_error *err)
{
	struct nd_relayd_spare *spares =
		reallocarray(session->spares, session->spare_count + 1, sizeof(*spares));

	if (!spares) {
		close(socket);
		return nd_fail(err, -ENOMEM, "taking on lttng-relayd");
	}
	session->spares = spares;
	spares[session->spare_count] = (struct nd_relayd_spare){.socket = socket};
	getsockopt(socket, SOL_SOCKET, SO_BINDTODEVICE, spares[session->spare_count++].interface,
		   &(socklen_t){IF_NAMESIZE});
	return 0;
}

static bool keep_socket(struct nd_relayd_session *session, enum nd_slot_kind kind, int socket)
{
	void *slot = socket < 0 ? NULL : nd_slot_new(session->kept, 0);

	if (!slot)
		return socket < 0;
	nd_slot_keep_fds(slot, &(struct nd_passed_fds){.count = 1, .fds = {socket}});
	nd_slot_publish(slot, kind);
	return true;
}

static void ask_if_at_rest(void *argument)
{
	struct nd_relayd_session *session = argument;

	session->is_at_rest = session->control.silent_since == ND_NEVER &&
			      cds_list_empty(&session->queue.waiting);
}

/* The control connection comes last: the next engine takes it as the sign that all is there. */
static bool save(struct nd_remote_session *remote)
{
	struct nd_relayd_session *session = session_of(remote);
	bool whole = true;

	if (session->is_at_rest || session->failure)
		return true;
	nd_loop_call(session->control.loop, ask_if_at_rest, session);
	if (!session->is_at_rest)
		return false;
	for (size_t i = 0; i < session->spare_count; i++)
		whole &= keep_socket(session, ND_SLOT_RELAYD_SOCKET, session->spares[i].socket);
	for (size_t i = 0; i < session->data_count; i++)
		whole &= keep_socket(session, ND_SLOT_RELAYD_SOCKET, session->data[i].socket);
	if (whole)
		keep_socket(session, ND_SLOT_RELAYD_SESSION, session->control.socket);
	return true;
}

/* The keeper forgets it, so that lttng-relayd sees it close if this engine dies. */
static int take_socket(void *slot)
{
	struct nd_passed_fds passed = slot ? nd_slot_take_fds(slot) : (struct nd_passed_fds){0};

	nd_slot_free(slot);
	return passed.count > 0 ? passed.fds[0] : -1;
}

static int take_sockets(struct nd_relayd_session *session, int *control, struct nd_error *err)
{
	*control = take_socket(nd_slot_next(session->kept, ND_SLOT_RELAYD_SESSION, NULL));
	for (void *slot; (slot = nd_slot_next(session->kept, ND_SLOT_RELAYD_SOCKET, NULL));) {
		ND_CLEANUP(nd_closep) int socket = take_socket(slot);

		if (*control >= 0 && socket >= 0 &&
		    add_spare(session, nd_take_fd(&socket), err) < 0)
			return err->code;
	}
	return 0;
}

/* LTTng's own setting, in milliseconds. 0 if there is none. */
static uint64_t find_timeout(void)
{
	long timeout = strtol(getenv("LTTNG_NETWORK_SOCKET_TIMEOUT") ?: "", NULL, 10);

	return timeout > 0 ? (uint64_t)MIN(timeout, INT_MAX) * ND_MILLISECOND : 0;
}

/* The session daemon does not say where lttng-relayd is, but its socket does. */
static int find_address(struct nd_relayd_session *session, const struct nd_remote_request *request,
			int socket, struct nd_error *err)
{
	char host[sizeof(session->host) - 2], own_host[sizeof(host)], port[NI_MAXSERV];
	struct sockaddr_storage own;
	socklen_t own_size = sizeof(own);

	session->address_size = sizeof(session->address);
	if (getpeername(socket, &session->address.any, &session->address_size) < 0 ||
	    getsockname(socket, (struct sockaddr *)&own, &own_size) < 0)
		return nd_fail(err, -errno, "finding lttng-relayd's address");

	int family = session->address.any.sa_family;
	if ((family != AF_INET && family != AF_INET6) ||
	    getnameinfo(&session->address.any, session->address_size, host, sizeof(host), port,
			sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV) != 0 ||
	    getnameinfo((struct sockaddr *)&own, own_size, own_host, sizeof(own_host), NULL, 0,
			NI_NUMERICHOST) != 0)
		return nd_reject(err, -EAFNOSUPPORT, "the data socket is not an Internet one");

	session->is_local = strcmp(host, own_host) == 0 || nd_starts_with(host, "127.");
	snprintf(session->host, sizeof(session->host), family == AF_INET6 ? "[%s]" : "%s", host);
	snprintf(session->label, sizeof(session->label),
		 "session %" PRIu64 ", lttng-relayd at %s:%.5s", request->session, session->host,
		 port);
	return 0;
}

static void init_data_connections(struct nd_relayd_session *session)
{
	const struct nd_plan *plan = session->engine->plan;
	size_t per_drain = plan->interface_count + 1;

	for (size_t i = 0; i < session->data_count; i++)
		nd_relayd_data_init(&session->data[i], session,
				    nd_drain_loop(session->engine->drains[i / per_drain]),
				    i % per_drain ? plan->interfaces[i % per_drain - 1].name
						  : NULL);
}

int nd_relayd_open(const struct nd_remote_request *request, struct nd_remote_session **remote,
		   struct nd_error *err)
{
	static const struct nd_remote_session_ops ops = {
		.make_chunk = make_chunk,
		.has_failed = has_failed,
		.set_stop_pending = set_stop_pending,
		.save = save,
		.release = release,
	};
	struct nd_engine *engine = request->engine;
	size_t data_count = engine->drain_count * (engine->plan->interface_count + 1);
	uint64_t timeout = find_timeout();
	ND_CLEANUP(nd_closep) int control = request->control;
	ND_CLEANUP(nd_closep) int data = request->data;

	if (request->major != ND_RELAYD_MAJOR || request->minor < ND_RELAYD_OLDEST_MINOR ||
	    request->minor > ND_RELAYD_NEWEST_MINOR)
		return nd_reject(err, -EPROTONOSUPPORT,
				 "lttng-relayd speaks protocol %u.%u, and numadrain 2.%d to 2.%d",
				 request->major, request->minor, ND_RELAYD_OLDEST_MINOR,
				 ND_RELAYD_NEWEST_MINOR);

	ND_CLEANUP(nd_freep)
	struct nd_relayd_session *session =
		malloc(sizeof(*session) + data_count * sizeof(*session->data));
	if (!session)
		return nd_fail(err, -ENOMEM, "taking on lttng-relayd");
	*session = (struct nd_relayd_session){
		.remote.ops = &ops,
		.engine = engine,
		.home = request->home,
		.silence_timeout = timeout ?: DEFAULT_TIMEOUT,
		.times_out = timeout > 0,
		.kept = request->kept,
		.references = 1,
		.stop_pending_since = ND_NEVER,
		.queue = {.control = &session->control,
			  .waiting = CDS_LIST_HEAD_INIT(session->queue.waiting)},
		.start.run = start,
		.control_failure.run = control_failed,
		.teardown.run = tear_down,
		.data_count = data_count,
	};
	if (control >= 0 ? find_address(session, request, data, err) < 0 ||
				   add_spare(session, nd_take_fd(&data), err) < 0
			 : take_sockets(session, &control, err) < 0)
		return err->code;
	if (request->control < 0 &&
	    (session->spare_count == 0 ||
	     find_address(session, request, session->spares[0].socket, err) < 0)) {
		snprintf(session->label, sizeof(session->label),
			 "session %" PRIu64 ", lttng-relayd", request->session);
		nd_log_error(
			"%s: nothing more can be sent to it: its connections ended with the last engine; destroy the session, and create it again",
			session->label);
		session->failure = ECONNRESET;
		nd_closep(&control);
	}
	init_data_connections(session);
	nd_relayd_control_init(&session->control, session,
			       nd_drain_loop(nd_engine_drain_of(engine, 0)), nd_take_fd(&control));
	nd_loop_post(session->control.loop, &session->start);
	*remote = &ND_TAKE(session)->remote;
	return 0;
}
