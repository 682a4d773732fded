/* SPDX-License-Identifier: GPL-2.0-only */
#include "tests/unit/stepped/collecting.h"

#include "consumerd/formats/sidecar/journal.h"
#include "consumerd/net/collector/collector.h"
#include "tests/unit/scratch.h"
#include "tests/unit/stepped/stepper.h"
#include "tests/unit/unit.h"

#include <glob.h>

struct nd_collector *collector;

void collecting_start(void)
{
	struct nd_error err;

	scratch_folder("output");

	struct nd_engine *engine =
		stepper_start_engine("collect: {listen: '127.0.0.1:1', output: output}");
	((struct nd_plan *)engine->plan)->service.collect.listen.ipv4.sin_port =
		0; /* any free one */
	assert_int_equal(nd_collector_start(&collector, engine, stepper_home, NULL, &err), 0);
}

void collecting_stop(void)
{
	stepper_freeze(NULL);
	nd_collector_close(collector);
	stepper_pass(100 * ND_MILLISECOND);
	assert_false(nd_collector_is_busy(collector));
	nd_collector_free(collector);
}

int collecting_connect(void)
{
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
	collector->acceptor.connected(&collector->acceptor, ends[1]);
	return ends[0];
}

static const char *find(const char *name)
{
	const char *path = NULL;
	glob_t found;

	if (glob(scratch_format("output/*/*/ust/%s", name), 0, NULL, &found) == 0 &&
	    found.gl_pathc == 1)
		path = scratch_format("%s", *found.gl_pathv);
	globfree(&found);
	return path;
}

const char *collecting_find(const char *name)
{
	assert_non_null(find(name));
	return find(name);
}

uint64_t collecting_missed_packets(void)
{
	const char *path = find(".chan_0" ND_JOURNAL_SUFFIX);
	FILE *journal = path ? fopen(path, "r") : NULL;
	uint64_t packets = 0;
	char text[256];

	if (!journal)
		return 0;
	while (fgets(text, sizeof(text), journal)) {
		const struct nd_journal_line line = nd_journal_parse_line(text);

		if (line.kind == ND_LINE_ENTRY && line.entry.loss.cause == ND_CAUSE_RELAY_FAILED)
			packets += line.entry.loss.count.packets;
	}
	fclose(journal);
	return packets;
}
