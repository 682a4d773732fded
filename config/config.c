/* SPDX-License-Identifier: GPL-2.0-only */
/* The keys. A new one is a field in config.h and a row here. */
#include "config/config.h"

#include "common/cleanup.h"
#include "config/keys.h"
#include "config/value.h"

#include <errno.h>

enum {
	MAX_NODE = 1023,
	MAX_FIFO_PRIORITY = 99
};

static const char *const io_mode_names[] = {
	[ND_IO_AUTO] = "auto",
	[ND_IO_URING] = "io_uring",
	[ND_IO_SYNC] = "sync",
};

static int read_version(const struct nd_value *value, void *unused, struct nd_error *err)
{
	const char *text = nd_value_text(value, err);

	if (!text)
		return err->code;
	if (strcmp(text, "1") != 0 && strcmp(text, "1.0") != 0)
		return nd_value_reject(
			value, err, "numadrain " ND_VERSION " reads version 1, not '%.60s'", text);
	return 0;
}

static int read_io(const struct nd_value *value, void *field, struct nd_error *err)
{
	return nd_value_read_enum(value, io_mode_names, field, err);
}

static int read_killed_writers(const struct nd_value *value, void *field, struct nd_error *err)
{
	static const char *const names[] = {
		[ND_KILLED_WRITERS_REPAIR] = "repair",
		[ND_KILLED_WRITERS_REPORT] = "report",
	};

	return nd_value_read_enum(value, names, field, err);
}

static int read_priority(const struct nd_value *value, void *field, struct nd_error *err)
{
	static const char fifo[] = "fifo:";
	const char *text = nd_value_text(value, err);
	unsigned level;

	if (!text)
		return err->code;
	if (strcasecmp(text, "auto") == 0)
		return 0;
	if (strcasecmp(text, "normal") == 0) {
		*(int *)field = ND_PRIORITY_NORMAL;
		return 0;
	}
	if (strncasecmp(text, fifo, strlen(fifo)) != 0 ||
	    !nd_parse_number(text + strlen(fifo), MAX_FIFO_PRIORITY, &level) || level == 0)
		return nd_value_reject(value, err,
				       "'%.60s' is not auto, normal or fifo:N with N from 1 to %d",
				       text, MAX_FIFO_PRIORITY);
	*(int *)field = (int)level;
	return 0;
}

static const struct nd_key node_keys[] = {
	{"cpus", nd_value_read_cpus, offsetof(struct nd_config_node, cpus)},
	{"disks", nd_value_read_paths, offsetof(struct nd_config_node, disks)},
	{"interfaces", nd_read_interfaces, offsetof(struct nd_config_node, interfaces)},
	{"reserve", nd_value_read_size, offsetof(struct nd_config_node, reserve)},
	{0},
};

static int add_node(const char *key, const struct nd_value *entry, void *field,
		    struct nd_error *err)
{
	struct nd_config_nodes *nodes = field;
	unsigned id;

	if (!nd_parse_number(key, MAX_NODE, &id))
		return nd_value_reject(entry, err, "expected a node number from 0 to %d", MAX_NODE);

	const struct nd_config_node *earlier = nd_config_node(entry->config, id);
	if (earlier)
		return nd_value_reject(entry, err, "duplicate key, first given on line %u",
				       earlier->origin.line);

	struct nd_config_node *items = reallocarray(nodes->items, nodes->count + 1, sizeof(*items));
	if (!items)
		return nd_value_reject(entry, err, "out of memory");
	nodes->items = items;

	struct nd_config_node *node = &items[nodes->count++];
	*node = (struct nd_config_node){.id = id, .origin = entry->origin};
	return nd_value_read_keys(entry, node_keys, node, err);
}

static int read_nodes(const struct nd_value *value, void *field, struct nd_error *err)
{
	return nd_value_each_entry(value, add_node, field, err);
}

static const struct nd_key top_keys[] = {
	{"version", read_version, 0},
	{"disks", nd_value_read_paths, offsetof(struct nd_config, disks)},
	{"io", read_io, offsetof(struct nd_config, io)},
	{"priority", read_priority, offsetof(struct nd_config, fifo_priority)},
	{"nodes", read_nodes, offsetof(struct nd_config, nodes)},
	{"reserve", nd_value_read_size, offsetof(struct nd_config, reserve)},
	{"rings", nd_read_ring_claims, offsetof(struct nd_config, service.rings)},
	{"control", nd_read_socket_path, offsetof(struct nd_config, service.control)},
	{"metrics", nd_read_listen_address, offsetof(struct nd_config, service.metrics)},
	{"log_level", nd_read_log_level, offsetof(struct nd_config, service.log_level)},
	{"shutdown_timeout", nd_read_duration,
	 offsetof(struct nd_config, service.shutdown_timeout)},
	{"interfaces", nd_read_interfaces, offsetof(struct nd_config, interfaces)},
	{"relay", nd_read_relay, offsetof(struct nd_config, service.relay)},
	{"collect", nd_read_collect, offsetof(struct nd_config, service.collect)},
	{"archive", nd_read_archive, offsetof(struct nd_config, service.archive)},
	{"ftrace", nd_read_ftrace, offsetof(struct nd_config, service.ftrace)},
	{"killed_writers", read_killed_writers, offsetof(struct nd_config, service.killed_writers)},
	{"flight_recorder", nd_read_flight_recorder, 0},
	{0},
};

static int read_file(struct nd_config *config, struct nd_error *err)
{
	ND_CLEANUP(yaml_document_delete) yaml_document_t document = {0};
	struct nd_value root = {.config = config, .document = &document};

	if (nd_document_load(&document, config->path, err) < 0)
		return err->code;
	root.node = yaml_document_get_root_node(&document);
	if (!root.node)
		return 0;
	root.origin.line = (unsigned)root.node->start_mark.line + 1;
	if (nd_value_read_keys(&root, top_keys, config, err) < 0)
		return err->code;
	return nd_check_archive(config, err) ?: nd_check_flight_recorder(config, err);
}

int nd_config_load(struct nd_config *config, const char *path, struct nd_error *err)
{
	char found[PATH_MAX];
	int result = nd_config_locate(path, geteuid(), found, err);

	*config = (struct nd_config){0};
	if (result <= 0)
		return result;
	config->path = strdup(found);
	if (!config->path)
		return nd_fail(err, -ENOMEM, "%s", found);
	return read_file(config, err);
}

static void free_paths(struct nd_config_paths *paths)
{
	for (size_t i = 0; i < paths->count; i++)
		free(paths->items[i].path);
	free(paths->items);
}

void nd_config_deinit(struct nd_config *config)
{
	for (size_t i = 0; i < config->nodes.count; i++)
		free_paths(&config->nodes.items[i].disks);
	free(config->nodes.items);
	free_paths(&config->disks);
	free(config->path);
	*config = (struct nd_config){0};
}

int nd_config_blame(const struct nd_config *config, const struct nd_config_origin *origin,
		    struct nd_error *err)
{
	if (*origin->key)
		nd_wrap(err, "%s", origin->key);
	return nd_wrap(err, "%s:%u", config->path, origin->line);
}

const struct nd_config_node *nd_config_node(const struct nd_config *config, unsigned id)
{
	for (size_t i = 0; i < config->nodes.count; i++)
		if (config->nodes.items[i].id == id)
			return &config->nodes.items[i];
	return NULL;
}

const char *nd_io_mode_name(enum nd_io_mode mode)
{
	return io_mode_names[mode];
}

struct nd_priority_text nd_priority_format(int fifo_priority)
{
	struct nd_priority_text priority = {"auto"};

	if (fifo_priority == ND_PRIORITY_NORMAL)
		stpcpy(priority.text, "normal");
	else if (fifo_priority != ND_PRIORITY_AUTO)
		snprintf(priority.text, sizeof(priority.text), "fifo:%d", fifo_priority);
	return priority;
}
