/* SPDX-License-Identifier: GPL-2.0-only */
/* What waits to be uploaded: on disk, and when each entry is tried. */
#include "common/clock.h"
#include "common/macros.h"
#include "consumerd/archive/backlog.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

static const struct nd_archive_entry entries[] = {
	{"/traces/a \"b\"\n\xff", "host/a", .chunk = UINT64_MAX, .queued = 2,
	 .to = "s3:", .config_path = ""},
	{"/traces/c", "host/c", .rotated = true, .queued = 1, .to = "s3:", .config_path = ""},
};

static void take_up(const char *file, const struct nd_archive_entry *entry,
		    const struct nd_error *problem, void *backlog)
{
	if (entry)
		assert_int_equal(nd_backlog_add(backlog, entry, true), 0);
	else
		assert_string_equal(file, "00000000-0000-0000-0000-000000000000.json");
}

static void entries_come_back_whole_once_each_and_oldest_first(void **state)
{
	struct nd_backlog backlog;
	struct nd_error err;
	int queue = nd_queue_open(scratch_format("%s/queue", scratch_root()), &err);

	nd_backlog_init(&backlog);
	scratch_write("queue/00000000-0000-0000-0000-000000000000.json", "{\"damaged");
	for (size_t i = 0; i < 2 * ND_ARRAY_SIZE(entries); i++)
		assert_int_equal(nd_queue_put(queue, &entries[i % 2], &err), 0);
	assert_int_equal(nd_queue_read(queue, take_up, &backlog, &err), 0);
	assert_int_equal(backlog.count, 2);
	for (size_t i = 2; i-- > 0; nd_backlog_remove(&backlog, nd_backlog_next(&backlog))) {
		const struct nd_archive_entry *entry = &nd_backlog_next(&backlog)->entry;

		assert_string_equal(entry->folder, entries[i].folder);
		assert_true(entry->chunk == entries[i].chunk &&
			    entry->rotated == entries[i].rotated);
	}
	close(queue);
}

static void one_process_at_a_time_has_an_entry(void **state)
{
	const struct nd_queue_id id = nd_queue_id_of(entries);
	struct nd_error err;
	int queue = nd_queue_open(scratch_format("%s/queue", scratch_root()), &err);

	assert_int_equal(nd_queue_put(queue, entries, &err), 0);

	int claim = nd_queue_claim(queue, &id, &err);
	assert_int_equal(nd_queue_claim(queue, &id, &err), -EAGAIN);
	nd_queue_remove(queue, &id);
	assert_int_equal(close(claim), 0);
	assert_int_equal(nd_queue_claim(queue, &id, &err), -ENOENT);
	close(queue);
}

static void pauses_double_and_only_the_store_holds_up_others(void **state)
{
	for (int store_failed = 0; store_failed <= 1; store_failed++) {
		const uint64_t longest = (store_failed ? 60 : 600) * ND_SECOND;
		struct nd_backlog backlog;

		nd_backlog_init(&backlog);
		nd_backlog_add(&backlog, &entries[0], true);
		nd_backlog_add(&backlog, &entries[1], true);

		struct nd_archive_job *failing = nd_backlog_next(&backlog);
		uint64_t now = nd_now();
		for (uint64_t tries = 0, pause = ND_SECOND; tries < 100; tries++) {
			nd_backlog_postpone(&backlog, failing, store_failed, now);
			assert_int_equal(nd_backlog_due(&backlog, failing), now + pause);
			assert_ptr_not_equal(nd_backlog_next(&backlog), failing);
			assert_int_equal(nd_backlog_due(&backlog, nd_backlog_next(&backlog)) > now,
					 store_failed);
			now += pause;
			pause = MIN(2 * pause, longest);
		}
		nd_backlog_deinit(&backlog);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(entries_come_back_whole_once_each_and_oldest_first),
		scratch_test(one_process_at_a_time_has_an_entry),
		scratch_test(pauses_double_and_only_the_store_holds_up_others),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
