/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/control/control_server.h"

#include "common/cleanup.h"
#include "common/json.h"
#include "common/log.h"
#include "common/socket.h"
#include "consumerd/engine/state/keeper_link.h"
#include "consumerd/net/collector/collector.h"
#include "consumerd/net/sender/sender.h"
#include "consumerd/service/control/control_client.h"
#include "consumerd/service/status/formats.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
	MAX_CLIENTS = 256,
	TIMEOUT_SECONDS = 10,
};

struct client {
	struct nd_control_server *server;
	struct cds_list_head link;
	pthread_t thread;
	int socket;
	uid_t user;
	atomic_bool is_keeper;
	struct nd_task exited, came_to_rest;
};

int nd_control_server_take_status(const struct nd_control_server *server, struct nd_status *status,
				  struct nd_error *err)
{
	int r = nd_status_take(status, server->engine, err);

	status->earlier_run_cut = server->run_mark.inherited;
	status->orphaned_daemon = nd_run_mark_orphan(&server->run_mark);
	status->restarts = server->restarts;
	status->away = server->away;
	if (server->flight)
		status->flight = nd_flight_count(server->flight);
	if (server->sender)
		nd_sender_describe(server->sender, status);
	if (r == 0 && server->collector)
		r = nd_collector_describe(server->collector, status, err);
	if (!server->archive)
		return r;

	const struct nd_archive_counters archive = nd_archive_count(server->archive);
	status->archive = (struct nd_archive_status){true,
						     archive.waiting,
						     archive.uploaded_chunks,
						     archive.uploaded_bytes,
						     archive.failures,
						     ""};
	stpcpy(status->archive.error, archive.last_error);
	return r;
}

void nd_control_server_note_restarts(struct nd_control_server *server, struct nd_restarts restarts)
{
	if (restarts.count > server->restarts)
		server->restarts = restarts.count;
	if (restarts.away > server->away)
		server->away = restarts.away;
}

static int send_status(const struct client *client, struct nd_error *err)
{
	ND_CLEANUP(nd_status_deinit) struct nd_status status;

	if (nd_control_server_take_status(client->server, &status, err) < 0)
		return err->code;

	ND_CLEANUP(nd_json_putp) json_object *json = nd_status_to_json(&status);
	const char *text =
		json ? json_object_to_json_string_ext(json, JSON_C_TO_STRING_PLAIN) : NULL;

	return text ? nd_socket_send(client->socket, text, strlen(text), err)
		    : nd_fail(err, -ENOMEM, "writing the status");
}

static int send_snapshot(const struct client *client, struct nd_error *err)
{
	const struct nd_control_server *server = client->server;
	const struct nd_service_settings *settings = &server->engine->plan->service;
	struct nd_control_snapshot_request request;
	struct nd_control_snapshot_reply reply = {0};
	char name[ND_CHUNK_NAME_SIZE] = "";

	if (nd_socket_receive(client->socket, &request, sizeof(request), err) < 0)
		return err->code;
	request.reason[sizeof(request.reason) - 1] = '\0';
	if (server->flight)
		nd_flight_snapshot(server->flight, nd_socket_peer(client->socket).pid,
				   request.reason, name, &reply.error);
	else
		nd_reject(
			&reply.error, -ENOENT,
			"it has no flight recorder; give it the `flight_recorder` key, and restart it");

	if (settings->relay.collector_count > 0) {
		snprintf(reply.collector, sizeof(reply.collector), "%s",
			 settings->relay.collector_count > 1
				 ? "one of relay.to"
				 : nd_peer_name_format(settings->relay.collectors).text);
		stpcpy(reply.folder, name);
	} else if (*name) {
		snprintf(reply.folder, sizeof(reply.folder), "%.4000s/%s", settings->flight.output,
			 name);
	}
	return nd_socket_send(client->socket, &reply, sizeof(reply), err);
}

static int decline(const struct client *client, enum nd_attach_verdict verdict, const char *reason,
		   const char *detail, struct nd_error *err)
{
	struct nd_attach_reply reply = {.verdict = verdict};

	snprintf(reply.reason, sizeof(reply.reason), "%s%s", reason, detail);
	return nd_socket_send(client->socket, &reply, sizeof(reply), err);
}

static int decline_version(const struct client *client, struct nd_error *err)
{
	static const char advice[] =
		"restart lttng-sessiond, which ends its sessions, to have it use the service";

	nd_log_warning_once("process %d is the drop-in of another numadrain version; %s",
			    nd_socket_peer(client->socket).pid, advice);
	return decline(client, ND_ATTACH_OTHER_VERSION,
		       "it is of another version; restart it, and then lttng-sessiond", "", err);
}

static bool is_well_formed(const struct nd_attach_request *request)
{
	return (request->domain == ND_LTTNG_UST || request->domain == ND_LTTNG_KERNEL) &&
	       memchr(request->health_path, '\0', PATH_MAX) &&
	       memchr(request->wait_page, '\0', PATH_MAX) &&
	       memchr(request->env.config_path, '\0', PATH_MAX) &&
	       memchr(request->env.clock_plugin, '\0', PATH_MAX);
}

static uint64_t count_cuts(struct nd_engine *engine)
{
	ND_CLEANUP(nd_status_deinit) struct nd_status status;
	struct nd_error ignored; /* a partial status will do */
	uint64_t cuts = 0;

	nd_status_take(&status, engine, &ignored);
	for (size_t i = 0; i < status.node_count; i++)
		cuts += status.nodes[i].tally.cuts;
	return cuts;
}

static int attach(struct client *client, struct nd_error *err)
{
	struct nd_control_server *server = client->server;
	struct nd_attach_request request;

	if (nd_socket_receive(client->socket, &request.version, sizeof(request.version), err) < 0)
		return err->code;
	if (request.version != nd_attach_version())
		return decline_version(client, err);
	if (nd_socket_receive(client->socket, &request.domain,
			      sizeof(request) - sizeof(request.version), err) < 0)
		return err->code;
	if (!is_well_formed(&request))
		return nd_reject(err, -EBADMSG, "its request to attach is malformed");
	if (server->only_daemon == ND_NO_DAEMON)
		return decline(client, ND_ATTACH_NOT_A_SERVICE, "it is a collector", "", err);
	if (server->only_daemon != ND_ANY_DAEMON && request.daemon_pid != server->only_daemon)
		return decline(client, ND_ATTACH_NOT_A_SERVICE,
			       "it belongs to another session daemon", "", err);

	const char *difference = nd_attach_env_difference(&server->env, &request.env);
	if (difference)
		return decline(client, ND_ATTACH_DIFFERENT, "it has another ", difference, err);

	const struct nd_attach_reply reply = {ND_ATTACH_ACCEPTED, server->is_service, ""};
	if (nd_socket_send(client->socket, &reply, sizeof(reply), err) < 0)
		return err->code;
	client->is_keeper = true;
	nd_run_mark_hold(&server->run_mark, request.daemon_pid);
	if (nd_consumer_role_run(server, client->socket, &request, &client->came_to_rest, err) < 0)
		nd_log_error("serving session daemon %d: %s", request.daemon_pid, err->text);
	nd_run_mark_release(&server->run_mark, count_cuts(server->engine) > 0);
	return 0;
}

static int answer(struct client *client, struct nd_error *err)
{
	struct nd_control_request request;

	nd_socket_set_timeout(client->socket, TIMEOUT_SECONDS);
	if (nd_socket_receive(client->socket, &request, sizeof(request), err) < 0)
		return err->code;
	switch (request.version == ND_CONTROL_VERSION ? request.kind : 0) {
	case ND_CONTROL_STATUS:
		return send_status(client, err);
	case ND_CONTROL_ATTACH:
		if (client->user != geteuid())
			return nd_reject(err, -EPERM, "user %u may not attach", client->user);
		return attach(client, err);
	case ND_CONTROL_TAKE_OVER:
		return nd_hand_over_answer(client->server, client->socket, err);
	case ND_CONTROL_RESTART:
		return nd_hand_over_start_successor(client->server, client->socket, err);
	case ND_CONTROL_FOLLOW:
		return nd_ftrace_admit_follower(client->server->ftrace, client->socket, err);
	case ND_CONTROL_SNAPSHOT:
		return send_snapshot(client, err);
	case ND_CONTROL_LAST_SNAPSHOTS:
		if (client->server->flight)
			nd_flight_await_closing(client->server->flight);
		return 0;
	default:
		return nd_reject(err, -EPROTO, "request %u of version %u is unknown", request.kind,
				 request.version);
	}
}

static void *serve(void *argument)
{
	struct client *client = argument;
	struct nd_error err;

	if (answer(client, &err) < 0 && err.code != -EPIPE)
		nd_log_warning("dropping a client of the control socket: %s", err.text);
	nd_loop_post(client->server->loop, &client->exited);
	return NULL;
}

static void reap_client(struct nd_task *task)
{
	struct client *client = ND_CONTAINER_OF(task, struct client, exited);

	pthread_join(client->thread, NULL);
	close(client->socket);
	cds_list_del(&client->link);
	client->server->client_count--;
	free(client);
}

static void note_rest(struct nd_task *task)
{
	ND_CONTAINER_OF(task, struct client, came_to_rest)->server->resting_count++;
}

static int admit(struct nd_control_server *server, int socket, struct nd_error *err)
{
	uid_t user = nd_socket_peer(socket).uid;

	if (user != geteuid() && user != 0)
		return nd_reject(err, -EPERM, "it is user %u", user);
	if (server->client_count == MAX_CLIENTS)
		return nd_reject(err, -EBUSY, "there are %d already", MAX_CLIENTS);

	ND_CLEANUP(nd_freep) struct client *client = malloc(sizeof(*client));
	if (!client)
		return nd_fail(err, -ENOMEM, "admitting it");
	*client = (struct client){.server = server,
				  .socket = socket,
				  .user = user,
				  .exited.run = reap_client,
				  .came_to_rest.run = note_rest};
	if (nd_thread_start(&client->thread, "nd-control", serve, client, err) < 0)
		return err->code;
	cds_list_add(&ND_TAKE(client)->link, &server->clients);
	server->client_count++;
	return 0;
}

void nd_control_server_admit(struct nd_control_server *server, int socket)
{
	struct nd_error err;

	if (admit(server, socket, &err) == 0)
		return;
	nd_log_warning("refusing a client of the control socket: %s", err.text);
	close(socket);
}

void nd_control_server_stop_clients(struct nd_control_server *server)
{
	struct client *client;

	cds_list_for_each_entry(client, &server->clients, link)
		shutdown(client->socket, SHUT_RD);
}

void nd_control_server_let_go(struct nd_control_server *server)
{
	struct client *client;

	cds_list_for_each_entry(client, &server->clients, link)
		if (client->is_keeper)
			nd_keeper_tell(client->socket, ND_KEEPER_LET_GO,
				       server->departure == ND_DEPARTURE_HANDS_OVER);
}
