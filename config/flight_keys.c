/* SPDX-License-Identifier: GPL-2.0-only */
#include "config/keys.h"

#include <errno.h>

static int read_fine_duration(const struct nd_value *value, void *field, struct nd_error *err)
{
	const char *text = nd_value_text(value, err);

	if (!text)
		return err->code;
	return nd_fine_duration_parse(text, field, err) < 0 ? nd_value_blame(value, err) : 0;
}

static int read_end(const struct nd_value *value, void *end, struct nd_error *err)
{
	const char *text = nd_value_text(value, err);

	if (!text)
		return err->code;
	return nd_trigger_set_end(end, text, err) < 0 ? nd_value_blame(value, err) : 0;
}

static int read_filter(const struct nd_value *value, void *end, struct nd_error *err)
{
	const char *text = nd_value_text(value, err);

	if (!text)
		return err->code;
	return nd_trigger_set_filter(end, text, err) < 0 ? nd_value_blame(value, err) : 0;
}

static int read_pairing(const struct nd_value *value, void *field, struct nd_error *err)
{
	static const char *const names[] = {
		[ND_PAIRING_AUTO] = "auto",
		[ND_PAIRING_KERNEL] = "kernel",
		[ND_PAIRING_NUMADRAIN] = "numadrain",
	};

	return nd_value_read_enum(value, names, field, err);
}

static int add_trigger(const struct nd_value *value, void *settings, struct nd_error *err)
{
	static const struct nd_key keys[] = {
		{"from", read_end, offsetof(struct nd_trigger_settings, from)},
		{"to", read_end, offsetof(struct nd_trigger_settings, to)},
		{"over", read_fine_duration, offsetof(struct nd_trigger_settings, over)},
		{"filter", read_filter, offsetof(struct nd_trigger_settings, from)},
		{"to_filter", read_filter, offsetof(struct nd_trigger_settings, to)},
		{"pairing", read_pairing, offsetof(struct nd_trigger_settings, pairing)},
		{0},
	};
	struct nd_trigger_settings *trigger = nd_flight_add_trigger(settings, err);

	if (!trigger)
		return nd_value_blame(value, err);
	if (nd_value_read_keys(value, keys, trigger, err) < 0)
		return err->code;
	if (!*trigger->from.key || !*trigger->to.key || trigger->over == 0)
		return nd_value_reject(value, err,
				       "a trigger needs 'from', 'to', and 'over' above 0");
	return 0;
}

static int read_triggers(const struct nd_value *value, void *settings, struct nd_error *err)
{
	return nd_value_each_item(value, add_trigger, settings, err);
}

static int add_session(const struct nd_value *value, void *field, struct nd_error *err)
{
	struct nd_flight_settings *settings = field;
	const char *name = nd_value_text(value, err);

	if (!name)
		return err->code;
	if (!*name || strlen(name) >= ND_SESSION_NAME_SIZE || strchr(name, '/'))
		return nd_value_reject(value, err, "a session's name has 1 to %d bytes, and no '/'",
				       ND_SESSION_NAME_SIZE - 1);
	for (size_t i = 0; i < settings->session_count; i++)
		if (strcmp(settings->sessions[i], name) == 0)
			return 0;
	if (settings->session_count == ND_MAX_FLIGHT_SESSIONS)
		return nd_value_reject(value, err, "there are more than %d",
				       ND_MAX_FLIGHT_SESSIONS);
	stpcpy(settings->sessions[settings->session_count++], name);
	return 0;
}

static int read_sessions(const struct nd_value *value, void *settings, struct nd_error *err)
{
	return nd_value_each_item(value, add_session, settings, err);
}

static int read_quota(const struct nd_value *value, void *field, struct nd_error *err)
{
	return nd_value_read_bytes(value, ND_MIN_FLIGHT_QUOTA, false, field, err);
}

static int read_when_full(const struct nd_value *value, void *field, struct nd_error *err)
{
	static const char *const names[] = {
		[ND_WHEN_FULL_REFUSE] = "refuse",
		[ND_WHEN_FULL_DELETE_OLDEST] = "delete_oldest",
	};

	return nd_value_read_enum(value, names, field, err);
}

static int read_group(const struct nd_value *value, void *field, struct nd_error *err)
{
	const char *name = nd_value_text(value, err);

	if (!name)
		return err->code;
	if (!memccpy(field, name, '\0', sizeof((struct nd_flight_settings){0}.group)))
		return nd_value_reject(value, err, "it is too long for a group's name");
	return 0;
}

int nd_read_flight_recorder(const struct nd_value *value, void *field, struct nd_error *err)
{
	static const struct nd_key keys[] = {
		{"output", nd_value_read_path, offsetof(struct nd_flight_settings, output)},
		{"sessions", read_sessions, 0},
		{"before", nd_read_duration, offsetof(struct nd_flight_settings, before)},
		{"after", read_fine_duration, offsetof(struct nd_flight_settings, after)},
		{"hold_off", read_fine_duration, offsetof(struct nd_flight_settings, hold_off)},
		{"quota", read_quota, offsetof(struct nd_flight_settings, quota)},
		{"when_full", read_when_full, offsetof(struct nd_flight_settings, when_full)},
		{"socket", nd_read_socket_path, offsetof(struct nd_flight_settings, socket)},
		{"group", read_group, offsetof(struct nd_flight_settings, group)},
		{"triggers", read_triggers, 0},
		{0},
	};
	struct nd_config *config = field;
	struct nd_flight_settings *settings = &config->service.flight;

	config->flight_origin = value->origin;
	nd_flight_settings_init(settings);
	if (nd_value_read_keys(value, keys, settings, err) < 0)
		return err->code;
	if (!*settings->output &&
	    (settings->session_count > 0 || settings->trigger_count > 0 || *settings->socket))
		return nd_value_reject(value, err,
				       "'output' is missing: it names the folder for snapshots");
	return 0;
}

static bool is_too_small(struct nd_config_size reserve)
{
	return reserve.given && reserve.bytes < ND_MIN_FLIGHT_RESERVE;
}

static int check_settings(struct nd_config *config, struct nd_error *err)
{
	struct nd_service_settings *service = &config->service;
	bool too_small = is_too_small(config->reserve);

	for (size_t i = 0; i < config->nodes.count; i++)
		too_small |= is_too_small(config->nodes.items[i].reserve);
	if (too_small)
		return nd_reject(err, -EINVAL,
				 "history is kept in the reserve, which must be %s or more",
				 nd_size_format(ND_MIN_FLIGHT_RESERVE).text);
	if (*service->flight.output && strcmp(service->flight.output, service->ftrace.output) == 0)
		return nd_reject(err, -EINVAL, "its output cannot be ftrace's too");
	if (nd_flight_settings_complete(&service->flight, &service->ftrace, err) < 0)
		return err->code;
	if (*service->flight.output && !*service->ftrace.events &&
	    service->flight.session_count == 0)
		return nd_reject(
			err, -EINVAL,
			"a snapshot would hold nothing; give 'sessions', or the 'ftrace' key");
	return 0;
}

int nd_check_flight_recorder(struct nd_config *config, struct nd_error *err)
{
	if (nd_flight_is_on(&config->service.flight) && check_settings(config, err) < 0)
		return nd_config_blame(config, &config->flight_origin, err);
	return 0;
}
