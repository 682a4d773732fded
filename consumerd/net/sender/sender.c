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

int nd_sender_check(const struct nd_relay_settings *settings, char name[ND_HOST_NAME_SIZE],
		    struct nd_error *err)
{
	ND_CLEANUP(nd_tls_deinit) struct nd_tls tls;

	if (nd_tls_init(&tls, &settings->tls, err) < 0 ||
	    choose_name(settings, &tls, name, err) < 0)
		return nd_wrap(err, "relay");
	return 0;
}

static struct nd_link *find_link(struct nd_sender *sender, struct nd_drain *drain, int interface)
{
	for (size_t i = 0; i < sender->link_count; i++)
		if (sender->links[i]->drain == drain &&
		    sender->links[i]->own_interface == interface)
			return sender->links[i];
	return NULL;
}

struct nd_link *nd_sender_link_for(struct nd_sender *sender, const struct nd_sink_request *request)
{
	return find_link(
		sender, request->drain,
		nd_plan_interface_of(sender->engine->plan, request->cpu, request->disk_shift));
}

static int add_link(struct nd_sender *sender, struct nd_drain *drain, int interface,
		    struct nd_error *err)
{
	if (find_link(sender, drain, interface))
		return 0;
	if (sender->link_count == ND_RELAY_MAX_LINKS)
		return nd_reject(err, -E2BIG, "the nodes have over %d interfaces between them",
				 ND_RELAY_MAX_LINKS);
	if (nd_link_new(&sender->links[sender->link_count], sender, drain, interface, err) < 0)
		return err->code;
	sender->link_count++;
	return 0;
}

static int add_links(struct nd_sender *sender, struct nd_error *err)
{
	const struct nd_plan *plan = sender->engine->plan;

	for (size_t i = 0; i < plan->node_count; i++) {
		const struct nd_plan_node *node = &plan->nodes[i];

		for (unsigned turn = 0; turn < MAX(node->interface_count, 1); turn++)
			if (add_link(sender, sender->engine->drains[node->drain],
				     node->interface_count ? (int)node->interfaces[turn] : -1,
				     err) < 0)
				return err->code;
	}
	return 0;
}

static void count_sharers(struct nd_sender *sender, struct nd_link *link)
{
	for (size_t i = 0; i < sender->link_count; i++)
		link->sharers += sender->links[i] != link && sender->links[i]->drain == link->drain;
}

/* All of an earlier link's segments go to one of today's, so they stay in order. */
static int open_spool(struct nd_sender *sender, bool awaits, struct nd_error *err)
{
	struct nd_segment *segment, *next;
	CDS_LIST_HEAD(left);
	int r = nd_spool_open(&sender->spool, &sender->engine->plan->service.relay.spool, awaits,
			      &left, err);

	cds_list_for_each_entry_safe(segment, next, &left, link)
		nd_spool_queue_inherit(
			&sender->links[segment->link_number % sender->link_count]->spool, segment);
	if (r == 0 && sender->spool.used > 0)
		nd_log_info("delivering the %s that is in the spool",
			    nd_size_format(sender->spool.used).text);
	return r;
}

static int set_up(struct nd_sender *sender, struct nd_error *err)
{
	const struct nd_relay_settings *settings = &sender->engine->plan->service.relay;

	sender->collector = nd_peer_name_format(&settings->to);
	sender->hello.version = ND_RELAY_VERSION;
	sender->hello.compression = settings->compression;
	memcpy(sender->hello.magic, ND_RELAY_MAGIC, sizeof(sender->hello.magic));
	uuid_generate_random(sender->hello.run);
	if (nd_tls_init(&sender->tls, &settings->tls, err) < 0 ||
	    choose_name(settings, &sender->tls, sender->hello.name, err) < 0)
		return err->code;
	return add_links(sender, err);
}

int nd_sender_start(struct nd_sender *sender, bool awaits_spool, struct nd_error *err)
{
	if (open_spool(sender, awaits_spool, err) < 0)
		return nd_wrap(err, "relay");
	for (size_t i = 0; i < sender->link_count; i++) {
		count_sharers(sender, sender->links[i]);
		if (nd_link_start(sender->links[i], err) < 0)
			return nd_wrap(err, "relay");
	}
	return 0;
}

int nd_sender_new(struct nd_sender **result, struct nd_engine *engine, struct nd_error *err)
{
	struct nd_sender *sender = malloc(sizeof(*sender));

	if (!sender)
		return nd_fail(err, -ENOMEM, "relay");
	*sender = (struct nd_sender){
		.output.make = nd_sender_chunk_new, .engine = engine, .spool.folder = -1};
	if (set_up(sender, err) < 0) {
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
	for (size_t i = 0; i < sender->link_count; i++)
		nd_link_ask_to_stop(sender->links[i]);
	for (size_t i = 0; i < sender->link_count; i++)
		nd_link_free(sender->links[i]);
	if (sender->spool.used > 0)
		nd_log_warning("%s waits in %s: `numadrain run`, or the next session, delivers it",
			       nd_size_format(sender->spool.used).text, sender->spool.path);
	nd_spool_close(&sender->spool);
	nd_tls_deinit(&sender->tls);
	free(sender);
}

struct nd_output *nd_sender_output(struct nd_sender *sender)
{
	return &sender->output;
}
