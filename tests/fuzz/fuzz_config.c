/* SPDX-License-Identifier: GPL-2.0-only */
/* The input is a configuration file. */
#include "common/cleanup.h"
#include "config/config.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/target.h"

#include <string.h>

#define ends(field) (strnlen(field, sizeof(field)) < sizeof(field))
#define is_absolute_or_empty(field) (ends(field) && (*(field) == '/' || !*(field)))

static void check_disks(const struct nd_config_paths *disks)
{
	for (size_t i = 0; i < disks->count; i++)
		require(*disks->items[i].path == '/');
}

static void check_interfaces(const struct nd_config_interfaces *interfaces)
{
	require(interfaces->count <= ND_MAX_INTERFACES);
	for (size_t i = 0; i < interfaces->count; i++)
		require(ends(interfaces->names[i]) && !strchr(interfaces->names[i], '/'));
}

static void check_cpus(const struct nd_cpuset *cpus)
{
	const struct nd_cpuset_text shown = nd_cpuset_format(cpus);
	struct nd_cpuset again;
	struct nd_error err;

	if (nd_cpuset_is_empty(cpus) || strstr(shown.text, "..."))
		return;
	require(nd_cpuset_parse(shown.text, &again, &err) == 0);
	require(memcmp(&again, cpus, sizeof(again)) == 0);
}

static void check_tls(const struct nd_tls_settings *tls)
{
	require(is_absolute_or_empty(tls->ca) && is_absolute_or_empty(tls->cert) &&
		is_absolute_or_empty(tls->key));
	require(tls->mode != ND_TLS_ON || (*tls->ca && *tls->cert && *tls->key));
}

static void check_network(const struct nd_service_settings *service)
{
	const struct nd_relay_settings *relay = &service->relay;

	require(ends(relay->name) && relay->collector_count <= ND_MAX_COLLECTORS);
	for (size_t i = 0; i < relay->collector_count; i++)
		require(*relay->collectors[i].host && ends(relay->collectors[i].host) &&
			ends(relay->collectors[i].port));
	require(!*relay->name || nd_is_host_name(relay->name));
	require(is_absolute_or_empty(relay->spool.path));
	require(is_absolute_or_empty(service->collect.output));
	require(!service->metrics.any.sa_family ==
		!*nd_listen_address_format(&service->metrics).text);
	check_tls(&relay->tls);
	check_tls(&service->collect.tls);
}

static void check_ftrace(const struct nd_ftrace_settings *ftrace)
{
	require(ends(ftrace->events) && ends(ftrace->clock));
	require(is_absolute_or_empty(ftrace->output));
	require(ftrace->filter_count <= ND_MAX_FTRACE_FILTERS);
	for (size_t i = 0; i < ftrace->filter_count; i++)
		require(ends(ftrace->filters[i].events) && ends(ftrace->filters[i].text));
}

/* Its names become parts of paths in tracefs. */
static void check_trigger_end(const struct nd_trigger_end *end)
{
	require(ends(end->system) && ends(end->event) && ends(end->key) && ends(end->filter));
	require(*end->system && *end->event && *end->key);
	require(!strchr(end->system, '/') && !strchr(end->event, '/'));
}

static void check_flight(const struct nd_flight_settings *flight)
{
	require(is_absolute_or_empty(flight->output) && is_absolute_or_empty(flight->socket));
	require(ends(flight->group));
	require(flight->session_count <= ND_MAX_FLIGHT_SESSIONS);
	for (size_t i = 0; i < flight->session_count; i++)
		require(ends(flight->sessions[i]));
	require(flight->trigger_count <= ND_MAX_TRIGGERS);
	for (size_t i = 0; i < flight->trigger_count; i++) {
		check_trigger_end(&flight->triggers[i].from);
		check_trigger_end(&flight->triggers[i].to);
	}
}

static void check_config(const struct nd_config *config)
{
	const struct nd_service_settings *service = &config->service;

	check_disks(&config->disks);
	check_interfaces(&config->interfaces);
	for (size_t i = 0; i < config->nodes.count; i++) {
		const struct nd_config_node *node = &config->nodes.items[i];

		require(nd_config_node(config, node->id) == node);
		check_cpus(&node->cpus.set);
		check_disks(&node->disks);
		check_interfaces(&node->interfaces);
	}
	require(service->rings.count <= ND_MAX_RING_CLAIMS);
	require(is_absolute_or_empty(service->control));
	require(ends(service->archive.to) && is_absolute_or_empty(service->archive.queue));
	check_network(service);
	check_ftrace(&service->ftrace);
	check_flight(&service->flight);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	ND_CLEANUP(nd_config_deinit) struct nd_config config;
	struct nd_error err;

	scratch_reset();
	scratch_write("config.yaml", bytes, size);
	if (nd_config_load(&config, "config.yaml", &err) == 0)
		check_config(&config);
	else /* Every refusal says where to look. */
		require(strstr(err.text, "config.yaml:") && err.code < 0);
	return 0;
}
