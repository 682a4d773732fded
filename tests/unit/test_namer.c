/* SPDX-License-Identifier: GPL-2.0-only */
/* Task names from the lines of trace_pipe. */
#include "consumerd/sources/ftrace/instance/namer.h"
#include "tests/unit/unit.h"

#include <string.h>

#define EMITTER "           <...>-41      [002] d..1.   512.000100: "

static void check(const char *line, const char *expected)
{
	char text[64] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");

	nd_namer_translate(strdupa(line), out);
	fclose(out);
	assert_string_equal(text, expected);
}

static void each_event_names_its_task(void **state)
{
	check(EMITTER "task_newtask: pid=42 comm=make clone_flags=4100 oom_score_adj=0",
	      "42 make\n");
	check(EMITTER "task_rename: pid=43 oldcomm=make newcomm=cc 1 oom_score_adj=0", "43 cc 1\n");
	check(EMITTER "task_rename: oldcomm=make newcomm=ld oom_score_adj=0", "41 ld\n");
	check(EMITTER "sched_process_exit: comm=a pid=7 pid=41 prio=120", "41 a pid=7\n");
}

static void other_lines_name_none(void **state)
{
	check("", "");
	check("CPU:2 [LOST 4096 EVENTS]", "");
	check(EMITTER "task_newtask: pid=42 comm=cut by a newline", "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_event_names_its_task),
		cmocka_unit_test(other_lines_name_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
