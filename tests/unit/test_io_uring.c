/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/clock.h"
#include "consumerd/engine/loop/disk_queue.h"
#include "consumerd/engine/loop/io.h"
#include "tests/unit/scratch.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	NOBODY = 65534
};

static struct rlimit usual_tasks;
static uid_t usual_user;

/* The limit does not bind root. */
static void forbid_tasks(void)
{
	usual_user = getuid();
	assert_int_equal(getrlimit(RLIMIT_NPROC, &usual_tasks), 0);
	assert_int_equal(setrlimit(RLIMIT_NPROC, &(struct rlimit){0, usual_tasks.rlim_max}), 0);
	if (usual_user == 0)
		assert_int_equal(setresuid(NOBODY, NOBODY, 0), 0);
}

static void allow_tasks(struct nd_timer *timer)
{
	assert_int_equal(setresuid(usual_user, usual_user, usual_user), 0);
	assert_int_equal(setrlimit(RLIMIT_NPROC, &usual_tasks), 0);
}

static void note_end(struct nd_write *write)
{
	write->ended = NULL;
}

/* A write through ext4's or tmpfs's page cache needs one of the kernel's workers. Older kernels
 * wait until they can start it, and newer ones cancel the write. */
static void a_write_outlasts_a_limit_on_tasks(void **state)
{
	static char bytes[] = "a packet";
	struct nd_write write = {.fd = open("file", O_WRONLY | O_CREAT, 0600),
				 .parts = &(struct iovec){bytes, sizeof(bytes)},
				 .part_count = 1,
				 .ended = note_end};
	struct nd_timer relief = {.expire = allow_tasks};
	struct nd_cpuset cpus;
	const struct nd_worker_place workers = {.name = "worker", .cpus = &cpus};
	struct nd_error err;
	struct nd_loop *loop;
	struct nd_disk_queue *disk_queue;
	struct nd_io *io;

	if (nd_io_uring_new(&io, &err) < 0) {
		print_message("needs io_uring: %s\n", err.text);
		skip();
	}
	assert_int_equal(sched_getaffinity(0, sizeof(cpus.mask), cpus.mask), 0);
	assert_int_equal(nd_loop_new(&loop, io, &err), 0);
	assert_int_equal(nd_disk_queue_new(&disk_queue, loop, &workers, ".", &err), 0);

	forbid_tasks();
	nd_loop_set_timer(loop, &relief, 2 * ND_SECOND);
	nd_disk_queue_write(disk_queue, &write);
	while (write.ended)
		nd_loop_step(loop);
	nd_loop_cancel_timer(loop, &relief);
	allow_tasks(&relief);

	assert_int_equal(write.result, sizeof(bytes));
	nd_disk_queue_free(disk_queue);
	nd_loop_free(loop);
	close(write.fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {scratch_test(a_write_outlasts_a_limit_on_tasks)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
