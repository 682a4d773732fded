/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/status/sample.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/socket.h"
#include "common/text.h"
#include "consumerd/net/credentials.h"
#include "consumerd/service/control/control_client.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

uint64_t nd_sample_number(json_object *object, const char *key)
{
	return json_object_get_uint64(json_object_object_get(object, key));
}

double nd_sample_seconds(json_object *object, const char *nanoseconds_key)
{
	return (double)nd_sample_number(object, nanoseconds_key) / ND_SECOND;
}

const char *nd_sample_text(json_object *object, const char *key)
{
	return json_object_get_string(json_object_object_get(object, key)) ?: "";
}

size_t nd_sample_count(json_object *object, const char *list)
{
	json_object *array = json_object_object_get(object, list);

	return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

json_object *nd_sample_item(json_object *object, const char *list, size_t index)
{
	if (index >= nd_sample_count(object, list))
		return NULL;

	json_object *item = json_object_array_get_idx(json_object_object_get(object, list), index);
	return json_object_is_type(item, json_type_object) ? item : NULL;
}

static int parse_answer(json_object **sample, int socket, json_tokener *parser,
			struct nd_error *err)
{
	char part[65536];

	do {
		ssize_t size = TEMP_FAILURE_RETRY(recv(socket, part, sizeof(part), 0));

		if (size < 0 && errno == EAGAIN)
			return nd_reject(err, -ETIMEDOUT, "it does not answer");
		if (size < 0 && errno != ECONNRESET)
			return nd_fail(err, -errno, "receiving");
		if (size <= 0)
			return nd_reject(err, -EPIPE,
					 "it hung up; only its own user and root may ask");
		*sample = json_tokener_parse_ex(parser, part, (int)size);
	} while (json_tokener_get_error(parser) == json_tokener_continue);

	if (!json_object_object_get(*sample, "nodes"))
		return nd_reject(err, -EBADMSG, "its answer is not a status");
	return 0;
}

static int put_number(json_object *object, const char *key, uint64_t value, struct nd_error *err)
{
	bool ok = true;

	nd_json_put_count(&ok, object, key, value);
	return ok ? 0 : nd_fail(err, -ENOMEM, "adding %s", key);
}

int nd_sample_take(json_object **sample, const char *control_path, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int socket = nd_control_connect(control_path, ND_CONTROL_STATUS, err);

	if (socket == -ENOENT || socket == -ECONNREFUSED)
		return nd_reject(
			err, socket,
			"nothing is running at %s; start `numadrain run` or `collect`, or a session under the drop-in",
			control_path);
	if (socket < 0)
		return socket;

	json_tokener *parser = json_tokener_new();
	if (!parser)
		return nd_fail(err, -ENOMEM, "reading the status");

	int r = parse_answer(sample, socket, parser, err);
	json_tokener_free(parser);
	if (r < 0)
		return nd_wrap(err, "asking %s", control_path);
	return put_number(*sample, "pid", (uint64_t)nd_socket_peer(socket).pid, err);
}

/* The list's items, by what identifies each from one sample to the next. NULL without memory. */
static json_object *index_list(json_object *sample, const char *list)
{
	ND_CLEANUP(nd_json_putp) json_object *index = json_object_new_object();
	json_object *item;

	if (!index)
		return NULL;
	nd_sample_for_each(item, sample, list) {
		char key[PATH_MAX];
		unsigned duplicates = 0; /* two file systems may have had one mount point */

		do
			snprintf(
				key, sizeof(key), "%u %" PRIu64 " %" PRIu64 " %s", duplicates++,
				nd_sample_number(item, "id"), nd_sample_number(item, "node"),
				nd_sample_text(item, strcmp(list, "hosts") == 0 ? "name" : "path"));
		while (json_object_object_get(index, key));
		if (json_object_object_add(index, key, item) < 0)
			return NULL;
		json_object_get(item);
	}
	return ND_TAKE(index);
}

/* `earlier` is NULL for what began between the samples, from zero. */
static int add_item_rates(json_object *item, json_object *earlier, uint64_t interval,
			  struct nd_error *err)
{
	static const struct {
		const char *counter, *rate;
	} rates[] = {
		{"stored_bytes", "stored_bytes_per_second"},
		{"lost_events", "lost_events_per_second"},
		{"delivered_bytes", "delivered_bytes_per_second"},
		{"wire_bytes", "wire_bytes_per_second"},
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(rates); i++) {
		uint64_t now = nd_sample_number(item, rates[i].counter);
		uint64_t rise = now - MIN(now, nd_sample_number(earlier, rates[i].counter));
		double rate = MIN((double)rise * ND_SECOND / (double)interval, 0x1p63);

		/* Only a counter that stood still has a rate of zero. */
		if (json_object_object_get(item, rates[i].counter) &&
		    put_number(item, rates[i].rate, MAX((uint64_t)rate, rise > 0), err) < 0)
			return err->code;
	}
	return 0;
}

static int add_list_rates(json_object *sample, json_object *earlier, const char *list,
			  uint64_t interval, struct nd_error *err)
{
	ND_CLEANUP(nd_json_putp) json_object *now = index_list(sample, list);
	ND_CLEANUP(nd_json_putp) json_object *before = index_list(earlier, list);

	if (!now || !before)
		return nd_fail(err, -ENOMEM, "working out rates");
	json_object_object_foreach(now, key, item)
		if (add_item_rates(item, json_object_object_get(before, key), interval, err) < 0)
			return err->code;
	return 0;
}

int nd_sample_add_rates(json_object *sample, json_object *earlier, struct nd_error *err)
{
	static const char *const lists[] = {"nodes", "sinks",	"streams",
					    "links", "senders", "hosts"};
	uint64_t interval = MAX(1, nd_sample_number(sample, "monotonic_ns") -
					   nd_sample_number(earlier, "monotonic_ns"));

	if (nd_sample_number(sample, "pid") != nd_sample_number(earlier, "pid"))
		earlier = NULL; /* it has been restarted */
	for (size_t i = 0; i < ND_ARRAY_SIZE(lists); i++)
		if (add_list_rates(sample, earlier, lists[i], interval, err) < 0)
			return err->code;
	return put_number(sample, "interval_ns", interval, err);
}

void nd_sample_print(FILE *out, const char *text)
{
	ND_CLEANUP(nd_freep) char *printable = nd_printable(text);

	fputs(printable ?: "?", out);
}

bool nd_sample_expires_soon(json_object *object)
{
	const uint64_t expires = nd_sample_number(object, "certificate_expires");

	return expires > 0 &&
	       expires < (uint64_t)time(NULL) + ND_EXPIRY_WARNING_DAYS * ND_DAY_SECONDS;
}
