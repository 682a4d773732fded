/* SPDX-License-Identifier: GPL-2.0-only */
#include "config/keys.h"

/* One chunk is open, one is closing, and two are there to be read. */
#define MIN_CHUNKS_IN_QUOTA 4
#define USUAL_CHUNKS_IN_QUOTA 8
#define MIN_CHUNK_SIZE ND_MIB

typedef int text_setter(struct nd_ftrace_settings *settings, const char *text,
			struct nd_error *err);

static int read_with(text_setter *set, const struct nd_value *value, void *settings,
		     struct nd_error *err)
{
	const char *text = nd_value_text(value, err);

	if (!text)
		return err->code;
	return set(settings, text, err) < 0 ? nd_value_blame(value, err) : 0;
}

static int add_events(const struct nd_value *value, void *settings, struct nd_error *err)
{
	if (value->node->type == YAML_MAPPING_NODE)
		return nd_value_reject(value, err,
				       "a pattern has no space after its colon, as in \"sched:*\"");
	return read_with(nd_ftrace_add_events, value, settings, err);
}

static int read_events(const struct nd_value *value, void *settings, struct nd_error *err)
{
	return nd_value_each_item(value, add_events, settings, err);
}

static int read_buffer(const struct nd_value *value, void *settings, struct nd_error *err)
{
	return read_with(nd_ftrace_set_buffer, value, settings, err);
}

static int read_clock(const struct nd_value *value, void *settings, struct nd_error *err)
{
	return read_with(nd_ftrace_set_clock, value, settings, err);
}

static int add_filter(const char *patterns, const struct nd_value *entry, void *settings,
		      struct nd_error *err)
{
	const char *text = nd_value_text(entry, err);

	if (!text)
		return err->code;
	if (nd_ftrace_add_filter(settings, patterns, text, err) < 0)
		return nd_value_blame(entry, err);
	return 0;
}

static int read_filters(const struct nd_value *value, void *settings, struct nd_error *err)
{
	return nd_value_each_entry(value, add_filter, settings, err);
}

static int read_limit(const struct nd_value *value, void *field, struct nd_error *err)
{
	return nd_value_read_bytes(value, MIN_CHUNK_SIZE, true, field, err);
}

static int read_rotation(const struct nd_value *value, void *field, struct nd_error *err)
{
	static const struct nd_key keys[] = {
		{"size", read_limit, offsetof(struct nd_ftrace_rotation, size)},
		{"time", nd_read_duration, offsetof(struct nd_ftrace_rotation, time)},
		{0},
	};

	if (value->node->type != YAML_MAPPING_NODE)
		return nd_value_reject(value, err, "expected {size: 1GiB}, {time: 1h}, or both");
	return nd_value_read_keys(value, keys, field, err);
}

static int check_limits(const struct nd_value *value, struct nd_ftrace_settings *settings,
			struct nd_error *err)
{
	if (!*settings->output &&
	    (settings->quota || settings->rotate.size || settings->rotate.time))
		return nd_value_reject(value, err, "'rotate' and 'quota' need an 'output'");
	if (settings->quota > 0 && settings->rotate.size == 0)
		settings->rotate.size =
			MAX(settings->quota / USUAL_CHUNKS_IN_QUOTA, MIN_CHUNK_SIZE);
	if (settings->quota > 0 && settings->quota < MIN_CHUNKS_IN_QUOTA * settings->rotate.size)
		return nd_value_reject(value, err, "the quota must hold at least %d chunks of %s",
				       MIN_CHUNKS_IN_QUOTA,
				       nd_size_format(settings->rotate.size).text);
	return 0;
}

int nd_read_ftrace(const struct nd_value *value, void *field, struct nd_error *err)
{
	static const struct nd_key keys[] = {
		{"events", read_events, 0},
		{"filters", read_filters, 0},
		{"buffer", read_buffer, 0},
		{"clock", read_clock, 0},
		{"output", nd_value_read_path, offsetof(struct nd_ftrace_settings, output)},
		{"rotate", read_rotation, offsetof(struct nd_ftrace_settings, rotate)},
		{"quota", read_limit, offsetof(struct nd_ftrace_settings, quota)},
		{0},
	};
	struct nd_ftrace_settings *settings = field;

	nd_ftrace_settings_init(settings);
	if (nd_value_read_keys(value, keys, settings, err) < 0)
		return err->code;
	if (!*settings->events)
		return nd_value_reject(value, err,
				       "'events' is missing, as in events: [\"sched:*\"]");
	return check_limits(value, settings, err);
}
