/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/cleanup.h"
#include "common/log.h"
#include "consumerd/net/sender/dial.h"
#include "consumerd/net/sender/link.h"

#include <errno.h>
#include <string.h>
#include <uuid/uuid.h>

/* Runs the statement that follows for each link of each collector. */
#define for_each_link(each, sender)                                                           \
	for (struct nd_destination *to_ = (sender)->destinations.ranked;                      \
	     to_ < (sender)->destinations.ranked + (sender)->destinations.count; to_++)       \
		for (struct nd_link **each = to_->links; each < to_->links + to_->link_count; \
		     each++)

static int choose_name(const struct nd_relay_settings *settings,
		       const struct nd_credentials *credentials, char name[ND_HOST_NAME_SIZE],
		       struct nd_error *err)
{
	if (*settings->name || credentials)
		stpcpy(name, *settings->name ? settings->name : credentials->name);
	else
		gethostname(name, ND_HOST_NAME_SIZE);
	if (nd_is_host_name(name))
		return 0;
	if (credentials)
		return nd_reject(err, -EINVAL,
				 "%s has no plain host name among its subject alternative names",
				 settings->tls.cert);
	return nd_reject(err, -EINVAL, "this machine has no plain host name; set relay.name");
}

int nd_sender_check(const struct nd_relay_settings *settings, struct nd_error *err)
{
	ND_CLEANUP(nd_credentials_unrefp) struct nd_credentials *credentials = NULL;
	char name[ND_HOST_NAME_SIZE];

	if (nd_credentials_load(&credentials, &settings->tls, err) < 0 ||
	    choose_name(settings, credentials, name, err) < 0)
		return nd_wrap(err, "relay");
	return 0;
}

int nd_sender_load_credentials(const struct nd_sender *sender,
			       const struct nd_tls_settings *settings,
			       struct nd_credentials **credentials, struct nd_error *err)
{
	if (nd_credentials_load_valid(credentials, settings, err) < 0)
		return nd_wrap(err, "relay");
	if (*credentials && !nd_certificate_is_for((*credentials)->certificate, sender->hello.name))
		return nd_reject(err, -EINVAL,
				 "relay: %s is not for %s, and another name needs a restart",
				 settings->cert, sender->hello.name);
	return 0;
}

void nd_sender_replace_credentials(struct nd_sender *sender, struct nd_credentials *credentials)
{
	nd_tls_replace(&sender->tls, credentials);
}

static struct nd_link *find_link(const struct nd_destination *to, struct nd_drain *drain,
				 int interface)
{
	for (size_t i = 0; i < to->link_count; i++)
		if (to->links[i]->drain == drain && to->links[i]->own_interface == interface)
			return to->links[i];
	return NULL;
}

struct nd_link *nd_sender_link_for(struct nd_sender *sender,
				   const struct nd_destination *destination,
				   const struct nd_sink_request *request)
{
	return find_link(
		destination, request->drain,
		nd_plan_interface_of(sender->engine->plan, request->cpu, request->disk_shift));
}

static int add_link(struct nd_sender *sender, struct nd_destination *to, struct nd_drain *drain,
		    int interface, struct nd_error *err)
{
	if (find_link(to, drain, interface))
		return 0;
	if (to->link_count == ND_RELAY_MAX_LINKS)
		return nd_reject(err, -E2BIG, "the nodes have over %d interfaces between them",
				 ND_RELAY_MAX_LINKS);
	if (nd_link_new(&to->links[to->link_count], sender, to, drain, interface, err) < 0)
		return err->code;
	to->link_count++;
	return 0;
}

static int add_links(struct nd_sender *sender, struct nd_destination *to, struct nd_error *err)
{
	const struct nd_plan *plan = sender->engine->plan;

	for (size_t i = 0; i < plan->node_count; i++) {
		const struct nd_plan_node *node = &plan->nodes[i];

		for (unsigned turn = 0; turn < MAX(node->interface_count, 1); turn++)
			if (add_link(sender, to, sender->engine->drains[node->drain],
				     node->interface_count ? (int)node->interfaces[turn] : -1,
				     err) < 0)
				return err->code;
	}
	return 0;
}

/* A second collector is mostly in use because the first is down, whose links then spool at once. */
static void count_sharers(struct nd_link *link)
{
	const struct nd_destination *to = link->destination;

	for (size_t i = 0; i < to->link_count; i++)
		link->sharers += to->links[i] != link && to->links[i]->drain == link->drain;
}

/* All of an earlier link's segments go to one of today's, so they stay in order. */
static int open_spool(struct nd_sender *sender, bool awaits, struct nd_error *err)
{
	struct nd_segment *segment, *next;
	CDS_LIST_HEAD(left);
	int r = nd_spool_open(&sender->spool, &sender->engine->plan->service.relay.spool, awaits,
			      &left, err);

	cds_list_for_each_entry_safe(segment, next, &left, link) {
		const struct nd_destination *to =
			nd_destinations_find(&sender->destinations, segment->collector);

		nd_spool_queue_inherit(&to->links[segment->link_number % to->link_count]->spool,
				       segment);
	}
	if (r == 0 && sender->spool.used > 0)
		nd_log_info("delivering the %s that is in the spool",
			    nd_size_format(sender->spool.used).text);
	return r;
}

/* All but the links. */
static int set_up(struct nd_sender *sender, const struct nd_relay_settings *settings,
		  const char *notes, struct nd_error *err)
{
	sender->hello.version = ND_RELAY_VERSION;
	sender->hello.compression = settings->compression;
	memcpy(sender->hello.magic, ND_RELAY_MAGIC, sizeof(sender->hello.magic));
	uuid_generate_random(sender->hello.run);
	if (choose_name(settings, sender->tls.current, sender->hello.name, err) < 0)
		return err->code;
	nd_destinations_init(&sender->destinations, settings, sender->hello.name, notes);
	return 0;
}

static int probe(struct nd_sender *sender, const struct nd_plan *plan,
		 struct nd_peer_text *collector, struct nd_error *err)
{
	int r = 0;

	*collector = sender->destinations.ranked->name;
	for (size_t i = 0; i < sender->destinations.count; i++) {
		const struct nd_destination *to = &sender->destinations.ranked[i];
		struct nd_dial dial = {.plan = plan,
				       .to = to->peer,
				       .tls = &sender->tls,
				       .hello = sender->hello,
				       .cancel = -1,
				       .own_interface = plan->interface_count > 0 ? 0 : -1};

		nd_dial(&dial);
		nd_disconnect(dial.transport);
		if (dial.transport) {
			*collector = to->name;
			return 0;
		}
		if (r == 0 && nd_is_refusal(&dial.error))
			r = nd_reject(err, dial.error.code, "%s: %s", to->name.text,
				      dial.error.text);
	}
	return r;
}

int nd_sender_probe(const struct nd_plan *plan, struct nd_peer_text *collector,
		    struct nd_error *err)
{
	const struct nd_relay_settings *settings = &plan->service.relay;
	ND_CLEANUP(nd_freep) struct nd_sender *sender = calloc(1, sizeof(*sender));

	if (!sender)
		return nd_fail(err, -ENOMEM, "relay");

	int r = nd_credentials_load_valid(&sender->tls.current, &settings->tls, err);

	if (r == 0)
		r = set_up(sender, settings, "", err) ?: probe(sender, plan, collector, err);
	nd_tls_deinit(&sender->tls);
	return r < 0 ? nd_wrap(err, "relay") : 0;
}

int nd_sender_start(struct nd_sender *sender, bool awaits_spool, struct nd_error *err)
{
	if (open_spool(sender, awaits_spool, err) < 0)
		return nd_wrap(err, "relay");
	for_each_link(link, sender) {
		count_sharers(*link);
		if (nd_link_start(*link, err) < 0)
			return nd_wrap(err, "relay");
	}
	return 0;
}

int nd_sender_new(struct nd_sender **result, struct nd_engine *engine, const char *notes,
		  struct nd_error *err)
{
	const struct nd_relay_settings *settings = &engine->plan->service.relay;
	struct nd_sender *sender = calloc(1, sizeof(*sender));

	if (!sender)
		return nd_fail(err, -ENOMEM, "relay");
	sender->output.make = nd_sender_chunk_new;
	sender->engine = engine;
	sender->spool.folder = -1;

	int r = nd_tls_init(&sender->tls, &settings->tls, err)
			?: set_up(sender, settings, notes, err);
	for (size_t i = 0; r == 0 && i < sender->destinations.count; i++)
		r = add_links(sender, &sender->destinations.ranked[i], err);
	if (r < 0) {
		nd_sender_stop(sender);
		return nd_wrap(err, "relay");
	}
	*result = sender;
	return 0;
}

void nd_sender_stop(struct nd_sender *sender)
{
	if (!sender)
		return;
	for_each_link(link, sender)
		nd_link_ask_to_stop(*link);
	for_each_link(link, sender)
		nd_link_free(*link);
	if (sender->spool.used > 0)
		nd_log_warning("%s waits in %s: `numadrain run`, or the next session, delivers it",
			       nd_size_format(sender->spool.used).text, sender->spool.path);
	nd_spool_close(&sender->spool);
	nd_destinations_deinit(&sender->destinations);
	nd_tls_deinit(&sender->tls);
	free(sender);
}

void nd_sender_freeze(struct nd_sender *sender)
{
	for_each_link(link, sender)
		if ((*link)->started)
			nd_loop_freeze((*link)->loop);
}

struct nd_output *nd_sender_output(struct nd_sender *sender)
{
	return &sender->output;
}

void nd_sender_describe(struct nd_sender *sender, struct nd_status *status)
{
	status->certificate_expires = sender->tls.expires;
	status->collector_count = sender->destinations.count;
	for (size_t i = 0; i < sender->destinations.count; i++) {
		const struct nd_destination *to = &sender->destinations.ranked[i];
		const enum nd_health health = nd_destination_health(to);

		status->collectors[i] = (struct nd_collector_status){
			.name = to->name,
			.is_up = health == ND_HEALTH_UP,
			.is_down = health == ND_HEALTH_DOWN,
			.open_chunks = to->users,
		};
	}
}
