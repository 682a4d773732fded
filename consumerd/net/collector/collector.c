/* SPDX-License-Identifier: GPL-2.0-only */
/* Admitting connections, on the host's thread. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/socket.h"
#include "consumerd/net/collector/connection.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <xxhash.h>

#define REFUSAL_LOG_PERIOD (600 * ND_SECOND)

enum {
	MAX_OPEN_STREAMS = 16384,
	DESCRIPTORS_PER_STREAM = 5, /* folder, data, index, journal and checkpoint */
	OTHER_DESCRIPTORS = 256,
};

static void request_close(struct nd_rx_connection *connection, const char *why)
{
	connection->close_reason = why;
	shutdown(connection->socket, SHUT_RD); /* wakes its thread */
}

/* A sender that has moved to another interface leaves a half-open connection behind, which holds
 * its streams. One that renews its connection hangs up the old one, which is no cut. */
void nd_collector_note_greeting(struct nd_rx_connection *connection)
{
	struct nd_rx_connection *other;
	const struct nd_relay_hello *hello = &connection->hello;
	unsigned from_same_host = 0;

	pthread_mutex_lock(&connection->collector->lock);
	cds_list_for_each_entry(other, &connection->collector->connections, link) {
		if (!other->known || other->close_reason ||
		    strcmp(other->hello.name, hello->name) != 0)
			continue;
		if (other->hello.link == hello->link &&
		    memcmp(other->hello.run, hello->run, sizeof(hello->run)) == 0)
			request_close(other, "");
		else
			from_same_host++;
	}
	connection->known = true;
	pthread_mutex_unlock(&connection->collector->lock);
	if (from_same_host >= ND_RELAY_MAX_LINKS)
		request_close(connection, "its host has as many connections as one may");
}

/* A sender that is refused tries again every 2 s, from a new port. */
void nd_collector_note_refusal(struct nd_collector *collector, const char *peer,
			       const struct nd_error *why)
{
	const char *port = strrchr(peer, ':') ?: peer;
	const uint64_t hash = XXH3_64bits_withSeed(why->text, strlen(why->text),
						   XXH3_64bits(peer, (size_t)(port - peer)));
	const uint64_t mark = hash + (nd_now() - collector->started_at) / REFUSAL_LOG_PERIOD;
	struct nd_error refusal = *why;

	nd_wrap(&refusal, "refusing %s", peer);
	if (atomic_exchange(
		    &collector->logged_refusals[hash % ND_ARRAY_SIZE(collector->logged_refusals)],
		    mark) != mark)
		nd_log_warning("%s", refusal.text);
	nd_engine_note_refusal(collector->engine, &refusal);
}

static void connection_ended(struct nd_task *task)
{
	struct nd_rx_connection *connection = ND_CONTAINER_OF(task, struct nd_rx_connection, ended);

	pthread_mutex_lock(&connection->collector->lock);
	cds_list_del(&connection->link);
	pthread_mutex_unlock(&connection->collector->lock);
	close(connection->socket);
	connection->node->connection_count--;
	connection->collector->connection_count--;
	free(connection);
}

/* The least busy; of those, the one whose CPU took the connection from its interface. */
static size_t choose_drain(const struct nd_collector *collector, int socket)
{
	int cpu = 0;

	getsockopt(socket, SOL_SOCKET, SO_INCOMING_CPU, &cpu, &(socklen_t){sizeof(cpu)});

	size_t best = nd_plan_drain_of(collector->engine->plan, (unsigned)MAX(cpu, 0));
	for (size_t i = 0; i < collector->engine->drain_count; i++)
		if (collector->nodes[i].connection_count < collector->nodes[best].connection_count)
			best = i;
	return best;
}

static int admit(struct nd_collector *collector, int socket, const struct nd_address_text *address,
		 struct nd_error *err)
{
	unsigned limit = collector->engine->plan->service.collect.max_connections;

	if (collector->connection_count >= limit)
		return nd_reject(err, -EBUSY, "collect.max_connections is %u, and all are in use",
				 limit);

	struct nd_rx_connection *connection = malloc(sizeof(*connection));
	size_t index = choose_drain(collector, socket);
	if (!connection)
		return nd_fail(err, -ENOMEM, "admitting it");
	*connection = (struct nd_rx_connection){
		.collector = collector,
		.node = &collector->nodes[index],
		.drain = collector->engine->drains[index],
		.loop = nd_drain_loop(collector->engine->drains[index]),
		.socket = socket,
		.id = ++collector->last_id,
		.address = *address,
		.begin.run = nd_rx_connection_begin,
		.ended.run = connection_ended,
	};
	pthread_mutex_lock(&collector->lock);
	cds_list_add(&connection->link, &collector->connections);
	pthread_mutex_unlock(&collector->lock);
	connection->node->connection_count++;
	collector->connection_count++;
	nd_loop_post(connection->loop, &connection->begin);
	return 0;
}

static void connected(struct nd_acceptor *acceptor, int socket)
{
	struct nd_collector *collector = ND_CONTAINER_OF(acceptor, struct nd_collector, acceptor);
	union nd_listen_address peer = {0};
	struct nd_error err;

	getpeername(socket, &peer.any, &(socklen_t){sizeof(peer)});

	const struct nd_address_text address = nd_listen_address_format(&peer);
	if (admit(collector, socket, &address, &err) == 0)
		return;
	nd_collector_note_refusal(collector, address.text, &err);
	close(socket);
}

static unsigned streams_that_fit(const struct nd_collect_settings *settings)
{
	/* Each connection may have one stream beyond the limit. */
	rlim_t others = OTHER_DESCRIPTORS +
			(rlim_t)settings->max_connections * (1 + DESCRIPTORS_PER_STREAM);
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	others = MIN(others, limit.rlim_cur / 2);
	return (unsigned)MIN((limit.rlim_cur - others) / DESCRIPTORS_PER_STREAM, MAX_OPEN_STREAMS);
}

static int add_receivers(struct nd_collector_node *node, struct nd_drain *drain,
			 struct nd_error *err)
{
	const size_t cpus = nd_cpuset_count(nd_drain_cpus(drain));
	const size_t count = cpus < 2 ? 0 : (cpus - 1) / ND_DISK_QUEUE_MAX_WORKERS + 1;

	node->receiver_place.cpus = nd_drain_cpus(drain);
	snprintf(node->receiver_place.name, sizeof(node->receiver_place.name), "nd-receive-%d",
		 nd_drain_node(drain));
	node->receivers = calloc(count + 1, sizeof(struct nd_disk_queue *));
	if (!node->receivers)
		return nd_fail(err, -ENOMEM, "starting its workers");
	for (; node->receiver_count < count; node->receiver_count++)
		if (nd_disk_queue_new(&node->receivers[node->receiver_count], nd_drain_loop(drain),
				      &node->receiver_place, "", err) < 0)
			return err->code;
	return 0;
}

static int prepare_nodes(struct nd_collector *collector, struct nd_error *err)
{
	const struct nd_engine *engine = collector->engine;

	for (size_t i = 0; i < engine->drain_count; i++) {
		CDS_INIT_LIST_HEAD(&collector->nodes[i].shares);
		if (nd_drain_home(engine->drains[i])->reserve.size < ND_MIB)
			return nd_reject(err, -EINVAL,
					 "it receives into the reserve, which is under 1 MiB");
		if (nd_store_disk_queue(&collector->store, engine->drains[i],
					&collector->nodes[i].disk_queue, err) < 0 ||
		    add_receivers(&collector->nodes[i], engine->drains[i], err) < 0)
			return err->code;
	}
	for (unsigned cpu = (unsigned)engine->plan->route_count; cpu-- > 0;)
		collector->nodes[nd_plan_drain_of(engine->plan, cpu)].cpu = cpu;
	return 0;
}

static int set_up(struct nd_collector *collector, struct nd_archive *archive, struct nd_error *err)
{
	const struct nd_collect_settings *settings = &collector->engine->plan->service.collect;

	if (nd_store_open(&collector->store, settings->output, archive, err) < 0 ||
	    nd_tls_init(&collector->tls, &settings->tls, err) < 0 ||
	    prepare_nodes(collector, err) < 0 ||
	    nd_fleet_init(&collector->fleet, collector->engine, collector->loop, &collector->store,
			  err) < 0)
		return err->code;
	collector->max_open_streams = streams_that_fit(settings);

	int listener = nd_tcp_listen(&settings->listen.any, sizeof(settings->listen), err);
	if (listener < 0)
		return nd_wrap(err, "%s", nd_listen_address_format(&settings->listen).text);
	return nd_acceptor_start(&collector->acceptor, collector->loop, listener, SOCK_NONBLOCK,
				 err);
}

int nd_collector_start(struct nd_collector **result, struct nd_engine *engine, struct nd_loop *loop,
		       struct nd_archive *archive, struct nd_error *err)
{
	struct nd_collector *collector =
		calloc(1, sizeof(*collector) + engine->drain_count * sizeof(*collector->nodes));

	if (!collector)
		return nd_fail(err, -ENOMEM, "collect");
	collector->engine = engine;
	collector->loop = loop;
	collector->started_at = nd_now();
	collector->acceptor.connected = connected;
	pthread_mutex_init(&collector->lock, NULL);
	CDS_INIT_LIST_HEAD(&collector->connections);
	if (set_up(collector, archive, err) < 0) {
		nd_collector_free(collector);
		return nd_wrap(err, "collect");
	}
	*result = collector;
	return 0;
}

int nd_collector_check(const struct nd_collect_settings *settings, struct nd_error *err)
{
	ND_CLEANUP(nd_store_close) struct nd_store store;
	ND_CLEANUP(nd_credentials_unrefp) struct nd_credentials *credentials = NULL;

	if (nd_store_open(&store, settings->output, NULL, err) < 0 ||
	    nd_credentials_load(&credentials, &settings->tls, err) < 0)
		return nd_wrap(err, "collect");
	return 0;
}

void nd_collector_reload(struct nd_collector *collector, const struct nd_space_limits *limits,
			 struct nd_credentials *credentials)
{
	nd_fleet_set_limits(&collector->fleet, limits);
	if (credentials)
		nd_tls_replace(&collector->tls, credentials);
}

int nd_collector_describe(struct nd_collector *collector, struct nd_status *status,
			  struct nd_error *err)
{
	status->is_collector = true;
	status->certificate_expires = collector->tls.expires;
	return nd_fleet_describe(&collector->fleet, status, err);
}

void nd_collector_close(struct nd_collector *collector)
{
	struct nd_rx_connection *connection;

	nd_acceptor_stop(&collector->acceptor);
	nd_fleet_close(&collector->fleet);
	cds_list_for_each_entry(connection, &collector->connections, link)
		request_close(connection, "");
}

bool nd_collector_is_busy(const struct nd_collector *collector)
{
	return collector->connection_count > 0 || collector->fleet.is_reviewing;
}

void nd_collector_free(struct nd_collector *collector)
{
	if (!collector)
		return;
	nd_acceptor_stop(&collector->acceptor);
	nd_fleet_close(&collector->fleet);
	nd_fleet_deinit(&collector->fleet);
	for (size_t i = 0; i < collector->engine->drain_count; i++) {
		const struct nd_collector_node *node = &collector->nodes[i];

		for (size_t j = 0; j < node->receiver_count; j++)
			nd_disk_queue_free(node->receivers[j]);
		free(node->receivers);
	}
	nd_tls_deinit(&collector->tls);
	nd_store_close(&collector->store);
	free(collector);
}
