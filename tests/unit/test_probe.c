/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/dat/page.h"
#include "consumerd/sources/ftrace/trigger/probe.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <stdio.h>

enum {
	PAGE = 4096,
	PAGE_TIME = 1000,
	ONE_WORD_EVENT = 1,
};

static void note(void *seen, const struct nd_probe *probe, unsigned cpu, uint64_t time,
		 const uint8_t *record)
{
	sprintf(strchr(seen, '\0'), "%c@%u ", record ? *record : '?', (unsigned)time);
}

static void assert_read_as(const uint32_t *words, size_t size, uint64_t marks, const char *wanted)
{
	_Alignas(struct nd_page) uint8_t written[PAGE] = {0}, read[PAGE];
	struct nd_page *page = (struct nd_page *)written;
	char seen[64] = "";
	int ends[2];
	struct nd_probe probe = {.instance.rings = {.cpu_count = 1, .page_size = PAGE},
				 .pipes = ends,
				 .polled = &(struct pollfd){0},
				 .page = read};

	*page = (struct nd_page){.time = PAGE_TIME, .commit = size | marks};
	memcpy(page->records, words, size);
	assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
	assert_int_equal(write(ends[1], written, PAGE), PAGE);
	nd_probe_read(&probe, UINT64_MAX, note, seen);
	close(ends[0]);
	close(ends[1]);
	assert_string_equal(seen, wanted);
}

static void a_loss_is_seen_whatever_its_page_begins_with(void **state)
{
	const uint32_t plain[] = {ONE_WORD_EVENT, 'a', 5 << ND_TYPE_BITS | ONE_WORD_EVENT, 'b'};
	const uint32_t extended[] = {7 << ND_TYPE_BITS | ND_TYPE_TIME_EXTEND, 0, ONE_WORD_EVENT,
				     'a'};

	assert_read_as(plain, sizeof(plain), 0, "a@1000 b@1005 ");
	assert_read_as(plain, sizeof(plain), ND_PAGE_LOSS, "?@1000 a@1000 b@1005 ");
	assert_read_as(extended, sizeof(extended), ND_PAGE_LOSS, "?@1007 a@1007 ");
	assert_read_as(plain, 0, ND_PAGE_LOSS, "?@1000 ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_loss_is_seen_whatever_its_page_begins_with)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
