/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/log_queue.h"
#include "tests/unit/unit.h"

#include <semaphore.h>
#include <stdlib.h>
#include <syslog.h>

enum {
	LINES = 3000,
	LINE_SIZE = 1000,
};

static sem_t unstuck;
static unsigned long written, said_missing;

static void write_once_unstuck(int level, const char *text)
{
	sem_wait(&unstuck);
	sem_post(&unstuck);
	if (strstr(text, "missing"))
		said_missing += strtoul(text, NULL, 10);
	else
		written++;
}

static void every_line_is_written_or_counted(void **state)
{
	struct nd_log_queue queue = ND_LOG_QUEUE_INIT;
	char line[LINE_SIZE] = "";
	struct nd_error err;

	memset(line, 'x', sizeof(line) - 1);
	sem_init(&unstuck, 0, 0);
	assert_false(nd_log_queue_add(&queue, LOG_INFO, line));
	assert_int_equal(nd_log_queue_start(&queue, write_once_unstuck, &err), 0);
	for (unsigned i = 0; i < LINES; i++)
		assert_true(nd_log_queue_add(&queue, LOG_INFO, line));
	nd_log_queue_flush(&queue); /* gives up */
	assert_int_equal(written, 0);

	sem_post(&unstuck);
	nd_log_queue_stop(&queue);
	assert_uint_in_range(said_missing, 1, LINES - 1);
	assert_int_equal(written + said_missing, LINES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(every_line_is_written_or_counted)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
