/* SPDX-License-Identifier: GPL-2.0-only */
/* What `report` makes of a stream's counters and its journal. */
#include "common/log.h"
#include "consumerd/formats/sidecar/journal.h"
#include "consumerd/tools/report/report.h"
#include "tests/unit/made_trace.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

static struct nd_report report;

static void append(const void *bytes, size_t size)
{
	FILE *file = fopen("chan_0", "a");

	assert_int_equal(fwrite(bytes, size, 1, file), 1);
	fclose(file);
}

/* It has no events, or a decoder would be started to measure them. */
static void add_packet(uint64_t sequence, uint64_t discarded)
{
	const struct made_packet packet = made_packet(sequence, 0, discarded);

	append(&packet, sizeof(packet));
}

static void write_journal(struct nd_loss loss)
{
	FILE *file = fopen(".chan_0" ND_JOURNAL_SUFFIX, "w");

	nd_journal_print_heading(&(struct nd_journal_heading){0}, file);
	nd_journal_print_entry(&(struct nd_journal_entry){.loss = loss}, file);
	fclose(file);
}

static const struct nd_report_channel *only_channel(void)
{
	struct nd_error err;

	scratch_write("metadata", made_metadata);
	assert_int_equal(nd_report_init(&report, ".", 0, &err), 0);
	assert_int_equal(report.channels.count, 1);
	return report.channels.items;
}

static int tear_down(void **state)
{
	nd_report_deinit(&report);
	return scratch_leave(state);
}

static void without_a_journal_losses_are_counted_and_have_no_cause(void **state)
{
	add_packet(0, 0);
	add_packet(1, 30);
	add_packet(4, 30);

	const struct nd_report_channel *channel = only_channel();
	assert_int_equal(channel->packets, 3);
	assert_int_equal(channel->lost_by_cause[ND_CAUSE_UNKNOWN].events, 30);
	assert_int_equal(channel->lost_by_cause[ND_CAUSE_UNKNOWN].packets, 2);
	assert_true(nd_is_lower_bound(channel->lost));
	assert_int_equal(channel->ended, ND_ENDED_UNKNOWN);
}

static void a_loss_in_both_the_counter_and_the_journal_counts_once(void **state)
{
	add_packet(0, 0);
	add_packet(1, 30);
	write_journal((struct nd_loss){ND_CAUSE_DISK_FULL, made_packet(0, 0, 0).header.end,
				       made_packet(1, 0, 0).header.end, .count.events = 30});

	const struct nd_report_channel *channel = only_channel();
	assert_int_equal(channel->lost.events, 30);
	assert_int_equal(channel->lost_by_cause[ND_CAUSE_DISK_FULL].events, 30);
	assert_false(nd_is_lower_bound(channel->lost));
}

static void a_torn_file_keeps_its_whole_packets_and_is_not_complete(void **state)
{
	const struct made_packet torn = made_packet(1, 0, 0);

	add_packet(0, 0);
	append(&torn, 1000);
	assert_int_equal(only_channel()->packets, 1);
	assert_true(report.incomplete);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			without_a_journal_losses_are_counted_and_have_no_cause, scratch_enter,
			tear_down),
		cmocka_unit_test_setup_teardown(
			a_loss_in_both_the_counter_and_the_journal_counts_once, scratch_enter,
			tear_down),
		cmocka_unit_test_setup_teardown(
			a_torn_file_keeps_its_whole_packets_and_is_not_complete, scratch_enter,
			tear_down),
	};

	nd_log_set_level(LOG_CRIT);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
