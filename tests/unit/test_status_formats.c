/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/text.h"
#include "consumerd/service/status/formats.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <stdio.h>

#define TEXT ND_CLEANUP(nd_freep) char *

static char *as_json(struct nd_status status)
{
	json_object *json = nd_status_to_json(&status);
	char *text = strdup(json_object_to_json_string_ext(json, JSON_C_TO_STRING_NOSLASHESCAPE));

	json_object_put(json);
	return text;
}

static char *as_metrics(struct nd_status status)
{
	struct nd_error err;
	char *text;

	assert_int_equal(nd_metrics_text(&status, &text, &err), 0);
	return text;
}

static size_t occurrences(const char *text, const char *part)
{
	size_t count = 0;

	for (; (text = strstr(text, part)); text++)
		count++;
	return count;
}

static void only_printable_utf8_is_kept(void **state)
{
	static const char *const cases[][2] = {
		{"", ""},
		{"caf\u00e9 \U0001F600", "caf\u00e9 \U0001F600"},
		{"a\n\t\033[2J\x7f", "a\\x0a\\x09\\x1b[2J\\x7f"},
		{"\xc2\x9b", "\\xc2\\x9b"}, /* a terminal's CSI */
		{"\xff!", "\\xff!"},
		{"\xc0\xaf", "\\xc0\\xaf"},	     /* overlong */
		{"\xed\xa0\x80", "\\xed\\xa0\\x80"}, /* a surrogate */
		{"\xe2\x82", "\\xe2\\x82"},	     /* cut short */
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(cases); i++) {
		TEXT text = nd_printable(cases[i][0]);

		assert_string_equal(text, cases[i][1]);
	}
}

static void names_cannot_break_either_format(void **state)
{
	struct nd_sink_status sink = {.path = "/a\"b\\c\n\xff", .stored_bytes = 7};
	struct nd_stream_status stream = {.name = "\xfe"};
	struct nd_status status = {
		.sinks = &sink, .sink_count = 1, .streams = &stream, .stream_count = 1};
	TEXT json = as_json(status);
	TEXT metrics = as_metrics(status);

	assert_contains(json, "\"path\":\"/a\\\"b\\\\c\\\\x0a\\\\xff\"");
	assert_contains(json, "\"name\":\"\\\\xfe\"");
	assert_contains(json, "\"sink\":null");
	assert_contains(json, "\"ring_bytes\":null");
	assert_contains(metrics, "{node=\"0\",sink=\"/a\\\"b\\\\c\\\\x0a\\\\xff\"} 7\n");
}

static void events_and_packets_are_never_added_together(void **state)
{
	struct nd_node_status node = {.node = 3};
	struct nd_status status = {.nodes = &node, .node_count = 1};

	node.tally.lost[ND_CAUSE_RING_FULL].events = UINT64_C(1) << 60;
	node.tally.lost[ND_CAUSE_DISK_FULL] = (struct nd_loss_count){.events = 1, .packets = 2};

	TEXT json = as_json(status);
	TEXT metrics = as_metrics(status);
	assert_contains(json, "\"disk_full\":{\"events\":1,\"packets\":2}}");
	assert_contains(json, "\"lost_events\":1152921504606846977,\"lost_packets\":2");
	assert_contains(metrics, "lost_events_total{node=\"3\",cause=\"disk_full\"} 1\n");
	assert_contains(metrics, "lost_packets_total{node=\"3\",cause=\"disk_full\"} 2\n");
	assert_contains(metrics, "lost_packets_total{node=\"3\",cause=\"ring_full\"} 0\n");
}

static void a_sink_has_a_state(void **state)
{
	static const struct {
		uint64_t busy_for;
		int error;
		const char *json;
	} cases[] = {
		{ND_SECOND - 1, 0, "\"state\":\"ok\",\"error\":null"},
		{ND_SECOND, 0, "\"state\":\"stalled\",\"error\":null"},
		{0, ENOSPC, "\"state\":\"full\",\"error\":\"No space left on device\""},
		{0, EDQUOT, "\"state\":\"full\""},
		{0, EIO, "\"state\":\"failing\",\"error\":\"Input/output error\""},
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(cases); i++) {
		struct nd_sink_status sink = {
			.path = "/d", .busy_for = cases[i].busy_for, .error = cases[i].error};
		TEXT json = as_json((struct nd_status){.sinks = &sink, .sink_count = 1});

		assert_contains(json, cases[i].json);
	}
}

static void sink_labels_are_bounded_and_unique(void **state)
{
	char paths[100][16];
	ND_CLEANUP(nd_freep) struct nd_sink_status *sinks = calloc(102, sizeof(*sinks));

	for (int i = 0; i < 100; i++) {
		snprintf(paths[i], sizeof(paths[i]), "/%d", i);
		sinks[i] = (struct nd_sink_status){.path = paths[i], .stored_bytes = 1};
	}
	sinks[100] = (struct nd_sink_status){.path = "/0", .stored_bytes = 5};
	sinks[101] = (struct nd_sink_status){.node = 1, .path = "/99", .stored_bytes = 9};

	TEXT text = as_metrics((struct nd_status){.sinks = sinks, .sink_count = 102});
	assert_int_equal(occurrences(text, "sink_stored_bytes_total{"), ND_MAX_SINK_LABELS + 2);
	assert_contains(text, "stored_bytes_total{node=\"0\",sink=\"/0\"} 6\n");
	assert_contains(text, "stored_bytes_total{node=\"0\",sink=\"other\"} 68\n");
	assert_contains(text, "stored_bytes_total{node=\"1\",sink=\"/99\"} 9\n");
}

static void each_node_reports_its_fullest_ring(void **state)
{
	struct nd_node_status nodes[] = {{.node = 0}, {.node = 2}};
	struct nd_stream_status streams[] = {
		{.node = 2, .ring_size = 8, .ring_used = 6},
		{.node = 2, .ring_size = 100, .ring_used = 50},
		{.node = 0, .ring_used = 1},
	};
	TEXT text = as_metrics((struct nd_status){
		.nodes = nodes, .node_count = 2, .streams = streams, .stream_count = 3});

	assert_contains(text, "fullest_ring_ratio{node=\"0\"} 0.0000\n");
	assert_contains(text, "fullest_ring_ratio{node=\"2\"} 0.7500\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_printable_utf8_is_kept),
		cmocka_unit_test(names_cannot_break_either_format),
		cmocka_unit_test(events_and_packets_are_never_added_together),
		cmocka_unit_test(a_sink_has_a_state),
		cmocka_unit_test(sink_labels_are_bounded_and_unique),
		cmocka_unit_test(each_node_reports_its_fullest_ring),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
