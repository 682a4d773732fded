/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/cleanup.h"
#include "common/log.h"
#include "consumerd/net/sender/link.h"

#include <errno.h>
#include <string.h>
#include <uuid/uuid.h>

static int choose_name(const struct nd_relay_settings *settings, const struct nd_tls *tls,
		       char name[ND_HOST_NAME_SIZE], struct nd_error *err)
{
	if (*settings->name || tls->credentials)
		stpcpy(name, *settings->name ? settings->name : tls->name);
	else
		gethostname(name, ND_HOST_NAME_SIZE);
	if (nd_is_host_name(name))
		return 0;
	if (tls->credentials)
		return nd_reject(err, -EINVAL,
				 "%s has no plain host name among its subject alternative names",
				 settings->tls.cert);
	return nd_reject(err, -EINVAL, "this machine has no plain host name; set relay.name");
}

int nd_relay_check(const struct nd_relay_settings *settings, char name[ND_HOST_NAME_SIZE],
		   struct nd_error *err)
{
	ND_CLEANUP(nd_tls_deinit) struct nd_tls tls;

	if (nd_tls_init(&tls, &settings->tls, err) < 0 ||
	    choose_name(settings, &tls, name, err) < 0)
		return nd_wrap(err, "relay");
	return 0;
}

static struct nd_link *find_link(struct nd_relay *relay, struct nd_drain *drain, int interface)
{
	for (size_t i = 0; i < relay->link_count; i++)
		if (relay->links[i]->drain == drain && relay->links[i]->own_interface == interface)
			return relay->links[i];
	return NULL;
}

struct nd_link *nd_relay_link_for(struct nd_relay *relay, const struct nd_sink_request *request)
{
	return find_link(
		relay, request->drain,
		nd_plan_interface_of(relay->engine->plan, request->cpu, request->disk_shift));
}

static int add_link(struct nd_relay *relay, struct nd_drain *drain, int interface,
		    struct nd_error *err)
{
	if (find_link(relay, drain, interface))
		return 0;
	if (relay->link_count == ND_RELAY_MAX_LINKS)
		return nd_reject(err, -E2BIG, "the nodes have over %d interfaces between them",
				 ND_RELAY_MAX_LINKS);
	if (nd_link_new(&relay->links[relay->link_count], relay, drain, interface, err) < 0)
		return err->code;
	relay->link_count++;
	return 0;
}

static int add_links(struct nd_relay *relay, struct nd_error *err)
{
	const struct nd_plan *plan = relay->engine->plan;

	for (size_t i = 0; i < plan->node_count; i++) {
		const struct nd_plan_node *node = &plan->nodes[i];

		for (unsigned turn = 0; turn < MAX(node->interface_count, 1); turn++)
			if (add_link(relay, relay->engine->drains[node->drain],
				     node->interface_count ? (int)node->interfaces[turn] : -1,
				     err) < 0)
				return err->code;
	}
	return 0;
}

static void count_sharers(struct nd_relay *relay, struct nd_link *link)
{
	for (size_t i = 0; i < relay->link_count; i++)
		link->sharers += relay->links[i] != link && relay->links[i]->drain == link->drain;
}

/* All of an earlier link's segments go to one of today's, so they stay in order. */
static int open_spool(struct nd_relay *relay, struct nd_error *err)
{
	struct nd_segment *segment, *next;
	CDS_LIST_HEAD(left);
	int r = nd_spool_open(&relay->spool, &relay->engine->plan->service.relay.spool, &left, err);

	cds_list_for_each_entry_safe(segment, next, &left, link) {
		struct nd_link *link = relay->links[segment->link_number % relay->link_count];

		cds_list_add_tail(&segment->link, &link->spool.segments);
		link->spool.bytes += segment->size;
	}
	if (r == 0 && relay->spool.used > 0)
		nd_log_info("delivering the %s that is in the spool",
			    nd_size_format(relay->spool.used).text);
	return r;
}

static int set_up(struct nd_relay *relay, struct nd_error *err)
{
	const struct nd_relay_settings *settings = &relay->engine->plan->service.relay;

	relay->collector = nd_peer_name_format(&settings->to);
	relay->hello.version = ND_RELAY_VERSION;
	relay->hello.compression = settings->compression;
	memcpy(relay->hello.magic, ND_RELAY_MAGIC, sizeof(relay->hello.magic));
	uuid_generate_random(relay->hello.run);
	if (nd_tls_init(&relay->tls, &settings->tls, err) < 0 ||
	    choose_name(settings, &relay->tls, relay->hello.name, err) < 0 ||
	    add_links(relay, err) < 0 || open_spool(relay, err) < 0)
		return err->code;
	for (size_t i = 0; i < relay->link_count; i++) {
		count_sharers(relay, relay->links[i]);
		if (nd_link_start(relay->links[i], err) < 0)
			return err->code;
	}
	return 0;
}

int nd_relay_start(struct nd_relay **result, struct nd_engine *engine, struct nd_error *err)
{
	struct nd_relay *relay = malloc(sizeof(*relay));

	if (!relay)
		return nd_fail(err, -ENOMEM, "relay");
	*relay = (struct nd_relay){
		.folders.make = nd_relay_folder_new, .engine = engine, .spool.folder = -1};
	if (set_up(relay, err) < 0) {
		nd_relay_stop(relay);
		return nd_wrap(err, "relay");
	}
	*result = relay;
	return 0;
}

void nd_relay_stop(struct nd_relay *relay)
{
	if (!relay)
		return;
	for (size_t i = 0; i < relay->link_count; i++)
		nd_link_ask_to_stop(relay->links[i]);
	for (size_t i = 0; i < relay->link_count; i++)
		nd_link_free(relay->links[i]);
	if (relay->spool.used > 0)
		nd_log_warning("%s waits in %s: `numadrain run`, or the next session, delivers it",
			       nd_size_format(relay->spool.used).text, relay->spool.path);
	nd_spool_close(&relay->spool);
	nd_tls_deinit(&relay->tls);
	free(relay);
}

struct nd_folder_maker *nd_relay_folders(struct nd_relay *relay)
{
	return &relay->folders;
}
