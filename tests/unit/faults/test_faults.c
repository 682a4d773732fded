/* SPDX-License-Identifier: GPL-2.0-only */
/* Fails each allocation and I/O operation of a scenario in turn, and audits every run.
 * With --exhaustive, it makes every sweep under both back ends. A pattern chooses tests. */
#include "tests/unit/faults/audit.h"
#include "tests/unit/faults/disk.h"
#include "tests/unit/faults/log.h"
#include "tests/unit/scratch.h"

#include <errno.h>
#include <stdio.h>

/* The back ends differ in little but their writes, so they share out the long sweeps. */
static const struct {
	const char *name;
	const char *usual_io; /* those that make it without --exhaustive */
	struct fault fault;
} sweeps[] = {
	{"anything, once", "auto", {FAMILY_ALL, .disk_error = EIO}},
	{"anything, from then on", "sync", {FAMILY_ALL, .lasting = true, .disk_error = EIO}},
	{"memory, from then on", "", {FAMILY_MEMORY, .lasting = true}},
	{"a write, once", "sync", {FAMILY_WRITE, .disk_error = EIO}},
	{"a write, short", "auto sync", {FAMILY_WRITE, .short_write = true}},
	{"writes, on a full disk",
	 "auto sync",
	 {FAMILY_WRITE, .lasting = true, .short_write = true, .disk_error = ENOSPC}},
};

static bool exhaustive;

/* It arms the injector where its operations begin to differ from those of the others. */
typedef void scenario(struct rig *rig);

static void whole_session(struct rig *rig)
{
	injector_arm(&rig->fault);
	rig_start(rig);
	rig_switch(rig, METADATA, FIRST);
	rig_record(rig, METADATA, 1);
	rig_switch(rig, PLAIN, FIRST);
	rig_record(rig, PLAIN, 3);
	rig_switch(rig, ROUTED, FIRST);
	rig_record(rig, ROUTED, 4);
	rig_keep_history(rig);
	rig_note_incident(rig);
	rig_record(rig, ROUTED, 1);
	rig_rotate_on_stalled_disk(rig, SECOND, SOURCE_DEPTH + 1);
	rig_close(rig, FIRST, ND_CHUNK_ROTATED);
	rig_snapshot(rig);
	rig_stop(rig);
}

static void broken_disk(struct rig *rig)
{
	static char disk[PATH_MAX];

	snprintf(disk, sizeof(disk), "%s/out/disk0", scratch_root());
	rig_start(rig);
	rig_switch(rig, ROUTED, FIRST);
	rig_record(rig, ROUTED, 2);
	injector_arm(&rig->fault);
	disk_break(disk);
	rig_record(rig, ROUTED, 1);
	rig_stop(rig);
	disk_break(NULL);
}

static void cleared_session(struct rig *rig)
{
	rig_start(rig);
	rig_switch(rig, ROUTED, FIRST);
	rig_note_incident(rig);
	rig_record(rig, ROUTED, 1);
	injector_arm(&rig->fault);
	rig_close(rig, FIRST, ND_CHUNK_ERASED);
	rig_stop(rig);
}

static const struct rig *run(scenario *steps, const struct fault *fault)
{
	static struct rig rig;
	const struct holdings before = holdings_count();

	injector_reset();
	rig_init(&rig, fault);
	steps(&rig);
	injector_disarm();
	audit(&rig, &before);
	return &rig;
}

static void sweep(scenario *steps, const char *io)
{
	unsigned total = 0;

	for (size_t i = 0; i < ND_ARRAY_SIZE(sweeps); i++) {
		struct fault fault = sweeps[i].fault;

		if (!exhaustive && !strstr(sweeps[i].usual_io, io))
			continue;
		print_message("%s: ", sweeps[i].name);
		fflush(stdout);
		do {
			fault.number++;
			run(steps, &fault);
		} while (injector_victim());
		print_message("%u operations\n", fault.number - 1);
		total += fault.number - 1;
	}
	assert_true(total > 0);
}

/* The first run may warn, once for all, of what this machine denies, such as io_uring. */
static const struct rig *run_without_fault(scenario *steps, const char *io)
{
	rig_make_machine(io);
	run(steps, &(struct fault){0});
	print_message("%s", strstr(log_text(), "io_uring") ? log_text() : "");
	return run(steps, &(struct fault){0});
}

static void any_operation_of_a_session_may_fail(void **state)
{
	const struct rig *rig = run_without_fault(whole_session, *state);

	assert_string_equal(log_text(), "");
	assert_true(rig->sources[ROUTED].stream.tally.parked_bytes > 0);
	assert_int_equal(rig->snapshot.packets, SOURCE_DEPTH + 2);
	assert_int_equal(access("out/first/routed_1", R_OK), 0);
	sweep(whole_session, *state);
}

static void any_operation_of_leaving_a_broken_disk_may_fail(void **state)
{
	const struct rig *rig = run_without_fault(broken_disk, *state);

	assert_int_equal(rig->sources[ROUTED].damaged_sinks, 0);
	assert_int_equal(access("out/first/routed-1_1", R_OK), 0);
	sweep(broken_disk, *state);
}

static void any_operation_of_clearing_a_session_may_fail(void **state)
{
	run_without_fault(cleared_session, *state);
	assert_string_equal(log_text(), "");
	sweep(cleared_session, *state);
}

#define with_io(io, test)                                                               \
	{                                                                               \
#test " (io: " io ")", test, scratch_enter_in_memory, scratch_leave, io \
	}

int main(int count, char **arguments)
{
	const struct CMUnitTest tests[] = {
		with_io("auto", any_operation_of_a_session_may_fail),
		with_io("sync", any_operation_of_a_session_may_fail),
		with_io("auto", any_operation_of_leaving_a_broken_disk_may_fail),
		with_io("sync", any_operation_of_leaving_a_broken_disk_may_fail),
		with_io("auto", any_operation_of_clearing_a_session_may_fail),
		with_io("sync", any_operation_of_clearing_a_session_may_fail),
	};

	for (int i = 1; i < count; i++) {
		if (strcmp(arguments[i], "--exhaustive") == 0)
			exhaustive = true;
		else
			cmocka_set_test_filter(arguments[i]);
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
