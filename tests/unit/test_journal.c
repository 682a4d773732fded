/* SPDX-License-Identifier: GPL-2.0-only */
/* The journal's lines, as docs/journal.md gives them. */
#include "common/macros.h"
#include "consumerd/formats/sidecar/journal.h"
#include "tests/unit/unit.h"

static void each_line_is_printed_as_it_was_read(void **state)
{
	static const char *const lines[] = {
		"{\"numadrain_journal\":1,\"cpu\":3}\n",
		("{\"numadrain_journal\":1,\"cpu\":3,\"subbuf_size\":4096,\"num_subbuf\":8,\"node\":1,"
		 "\"reserve_bytes\":65536}\n"),
		("{\"type\":\"loss\",\"cause\":\"crash\",\"begin\":5,\"end\":null,\"events\":0,"
		 "\"packets\":1}\n"),
		("{\"type\":\"loss\",\"cause\":\"disk_full\",\"begin\":5,\"end\":9,\"events\":7,"
		 "\"packets\":2,\"decoded_packets\":1,\"decoded_events\":40}\n"),
		"{\"type\":\"delay\",\"begin\":5,\"end\":9,\"longest_ns\":3,\"peak_backlog_bytes\":4}\n",
		("{\"type\":\"salvage\",\"begin\":5,\"end\":9,\"packet\":2,\"kept_bytes\":10,"
		 "\"aside_bytes\":20}\n"),
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(lines); i++) {
		const struct nd_journal_line line = nd_journal_parse_line(lines[i]);
		char text[256] = "";
		FILE *out = fmemopen(text, sizeof(text), "w");

		if (line.kind == ND_LINE_HEADING)
			nd_journal_print_heading(&line.heading, out);
		else if (line.kind == ND_LINE_ENTRY)
			nd_journal_print_entry(&line.entry, out);
		else if (line.kind == ND_LINE_INCIDENT)
			nd_journal_print_incident(&line.incident, out);
		fclose(out);
		assert_string_equal(text, lines[i]);
	}
}

static void what_a_later_release_may_add_is_not_damage(void **state)
{
	assert_int_equal(nd_journal_parse_line("{\"type\":\"new\"}").kind, ND_LINE_UNKNOWN);
	assert_int_equal(
		nd_journal_parse_line("{\"type\":\"loss\",\"cause\":\"new\"}").entry.loss.cause,
		ND_CAUSE_UNKNOWN);
	assert_int_equal(nd_journal_parse_line("{\"type\":\"lo").kind, ND_LINE_DAMAGED);
	assert_int_equal(nd_journal_parse_line("[]").kind, ND_LINE_DAMAGED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_line_is_printed_as_it_was_read),
		cmocka_unit_test(what_a_later_release_may_add_is_not_damage),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
