/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/flight/snapshot.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/json.h"

#include <inttypes.h>

enum {
	VERSION = 1
};

/* A plug-in puts LTTng's events on a clock of its own. */
static bool is_on_our_clock(const struct nd_snapshot_part *part)
{
	return !part->session || !getenv("LTTNG_UST_CLOCK_PLUGIN");
}

static bool clamp_window(struct nd_window *window)
{
	window->begin = window->begin ?: window->first;
	window->end = MIN(window->end, nd_now());
	return window->first != UINT64_MAX && window->begin < window->end;
}

static bool has_window(const struct nd_snapshot_part *part)
{
	return part->error.code == 0 && is_on_our_clock(part) &&
	       (!part->session || part->window.first != UINT64_MAX);
}

bool nd_snapshot_window(const struct nd_flight_snapshot *snapshot, struct nd_window *window)
{
	*window = ND_WINDOW_OF_NOTHING;
	for (const struct nd_snapshot_part *part = snapshot->parts;
	     part < snapshot->parts + snapshot->part_count; part++) {
		if (part->error.code == -ENODATA)
			continue;
		if (!has_window(part))
			return false;
		*window = nd_window_join(*window, part->window);
	}
	return clamp_window(window);
}

static void put_window(bool *ok, json_object *object, const struct nd_window *window)
{
	if (!window) {
		nd_json_put_null(ok, object, "complete");
		return;
	}

	json_object *complete = nd_json_put_object(ok, object, "complete");
	nd_json_put_count(ok, complete, "begin_ns", window->begin);
	nd_json_put_count(ok, complete, "end_ns", window->end);
}

static void put_end(bool *ok, json_object *object, const char *key,
		    const struct nd_trigger_end *end)
{
	char text[sizeof(*end)];

	snprintf(text, sizeof(text), "%s:%s.%s", end->system, end->event, end->key);
	nd_json_put_text(ok, object, key, text);
}

static void fill_firing(bool *ok, json_object *object, const struct nd_firing *firing)
{
	static const char *const causes[] = {
		[ND_FIRED_BY_COMMAND] = "command",
		[ND_FIRED_BY_SIGNAL] = "signal",
		[ND_FIRED_BY_CALL] = "call",
		[ND_FIRED_BY_LATENCY] = "latency",
	};

	nd_json_put_text(ok, object, "cause", causes[firing->cause]);
	nd_json_put_count(ok, object, "time_ns", firing->time);
	if (firing->cause != ND_FIRED_BY_LATENCY) {
		nd_json_put_int(ok, object, "pid", firing->pid);
		nd_json_put_text(ok, object, "reason", *firing->reason ? firing->reason : NULL);
		return;
	}
	put_end(ok, object, "from", &firing->trigger->from);
	put_end(ok, object, "to", &firing->trigger->to);
	nd_json_put_count(ok, object, "over_ns", firing->trigger->over);
	nd_json_put_count(ok, object, "delay_ns", firing->pair.delay);
	nd_json_put_int(ok, object, "key", firing->pair.key);
	nd_json_put_count(ok, object, "cpu", firing->pair.cpu);
}

static void fill_part(bool *ok, json_object *object, const struct nd_snapshot_part *part)
{
	struct nd_window window = part->window;

	nd_json_put_text(ok, object, "tracer", part->session ? "lttng" : "ftrace");
	nd_json_put_text(ok, object, "session", part->session);
	put_window(ok, object, has_window(part) && clamp_window(&window) ? &window : NULL);
	nd_json_put_text(ok, object, "error", part->error.code < 0 ? part->error.text : NULL);
}

static void put_date(bool *ok, json_object *object, uint64_t unix_time)
{
	struct tm utc = {0};
	char text[48];

	gmtime_r(&(time_t){(time_t)(unix_time / ND_SECOND)}, &utc);

	size_t length = strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", &utc);
	snprintf(text + length, sizeof(text) - length, ".%06" PRIu64 "Z",
		 unix_time % ND_SECOND / ND_MICROSECOND);
	nd_json_put_text(ok, object, "date", text);
}

static void fill(bool *ok, json_object *object, const struct nd_flight_snapshot *snapshot,
		 const struct nd_flight_settings *settings)
{
	struct nd_window window;

	nd_json_put_count(ok, object, "version", VERSION);
	nd_json_put_text(ok, object, "why", nd_firing_describe(snapshot->firings).text);
	put_date(ok, object, snapshot->firings->time + nd_wall_clock_offset());
	nd_json_put_count(ok, object, "time_ns", snapshot->firings->time);
	put_window(ok, object, nd_snapshot_window(snapshot, &window) ? &window : NULL);
	nd_json_put_count(ok, object, "before_ns", settings->before);
	nd_json_put_count(ok, object, "after_ns", settings->after);
	nd_json_put_count(ok, object, "firing_count", snapshot->firing_count);
	nd_json_put_count(ok, object, "held_off", snapshot->held_off);

	json_object *firings = nd_json_put_array(ok, object, "firings");
	for (size_t i = 0; i < snapshot->listed_count; i++)
		fill_firing(ok, nd_json_put_object(ok, firings, NULL), &snapshot->firings[i]);

	json_object *parts = nd_json_put_array(ok, object, "parts");
	for (size_t i = 0; i < snapshot->part_count; i++)
		fill_part(ok, nd_json_put_object(ok, parts, NULL), &snapshot->parts[i]);
}

char *nd_snapshot_summary(const struct nd_flight_snapshot *snapshot,
			  const struct nd_flight_settings *settings)
{
	ND_CLEANUP(nd_json_putp) json_object *object = json_object_new_object();
	bool ok = true;
	char *copy;

	fill(&ok, object, snapshot, settings);

	const char *text = json_object_to_json_string_ext(
		object,
		JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE);
	if (!ok || !text || asprintf(&copy, "%s\n", text) < 0)
		return NULL;
	return copy;
}
