/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/engine/reserve/reserve_file.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/engine/placement/memory.h"
#include "consumerd/engine/placement/resource_limits.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Memory that a whole period has not needed goes back. */
#define PERIOD ND_SECOND

/* Free extents are kept ready for what arrives in one window, which is how long a busy machine may
 * keep the worker from running. Memory is slow to get, so fewer are kept while the reserve is
 * little used. */
#define WINDOW (100 * ND_MILLISECOND)
#define USUAL_READY (4 * ND_MIB)
#define MAX_READY (32 * ND_MIB)

enum {
	READY_ONE_IN = 8, /* of the allowance, at most */
	MAX_FILLED_PER_JOB = 4,
	MAX_PUNCHED_PER_JOB = 32,
};

enum state {
	HOLE,
	FILLING,
	FILLED,
	PUNCHING,
};

static uint8_t *bytes_of(const struct nd_reserve_file *file, uint32_t extent)
{
	return file->bytes + extent * ND_HUGE_PAGE;
}

/* Gives a range for `chains`. The last extent can be short. */
static uint32_t pages_of(const struct nd_reserve_file *file, uint32_t extent, uint32_t *count)
{
	uint32_t usual = (uint32_t)(ND_HUGE_PAGE / file->page_size), first = extent * usual;

	*count = MIN(usual, file->page_count - first);
	return first;
}

static bool counts_as_held(enum state state)
{
	return state == FILLING || state == FILLED;
}

static void set_state(struct nd_reserve_file *file, uint32_t extent, enum state state)
{
	int change = counts_as_held(state) - counts_as_held(file->states[extent]);
	uint32_t count, first = pages_of(file, extent, &count);

	nd_allowance_note(&file->allowance, change * (int64_t)ND_HUGE_PAGE);
	file->states[extent] = state;
	if (state == FILLED)
		nd_chains_add(&file->chains, first, count);
}

static uint32_t first_in_state(const struct nd_reserve_file *file, enum state state)
{
	const uint8_t *found = memchr(file->states, state, file->extent_count);

	return found ? (uint32_t)(found - file->states) : file->extent_count;
}

/* Runs on the worker. It avoids the drain thread's CPU, as a drain thread without real-time
 * priority would have to wait for it. */
static void fill(struct nd_job *job)
{
	struct nd_reserve_file *file = ND_CONTAINER_OF(job, struct nd_reserve_file, job);
	const struct nd_cpuset *cpus = file->allowance.place.cpus;
	struct nd_cpuset taken = {0};

	nd_cpuset_add(&taken, file->drain_cpu);
	const struct nd_cpuset others = nd_cpuset_minus(cpus, &taken);
	nd_thread_pin(pthread_self(), &others); /* which fails if there are none */
	for (uint32_t i = 0; i < file->job_count && !file->job_failed; i++)
		file->job_failed = nd_memory_fill(bytes_of(file, file->job_first + i),
						  &file->wants_huge_pages) < 0;
	nd_thread_pin(pthread_self(), cpus);
}

static void punch_extents(const struct nd_reserve_file *file, uint32_t first, uint32_t count)
{
	const size_t records_size = ND_HUGE_PAGE / file->page_size * ND_RESERVE_RECORD_SIZE;

	madvise(bytes_of(file, first), count * ND_HUGE_PAGE, MADV_REMOVE);
	if (records_size % file->page_size == 0)
		madvise(file->table + first * records_size, count * records_size, MADV_REMOVE);
}

static void punch(struct nd_job *job)
{
	struct nd_reserve_file *file = ND_CONTAINER_OF(job, struct nd_reserve_file, job);

	punch_extents(file, file->job_first, file->job_count);
}

static void punch_now(struct nd_reserve_file *file, uint32_t extent)
{
	punch_extents(file, extent, 1);
	set_state(file, extent, HOLE);
}

static bool withdraw_if_free(struct nd_reserve_file *file, uint32_t extent)
{
	uint32_t count, first = pages_of(file, extent, &count);
	bool is_being_filled = extent - file->job_first < file->job_count && file->job.work == fill;

	return file->states[extent] == FILLED && !is_being_filled &&
	       nd_chains_remove(&file->chains, first, count);
}

static void start_job(struct nd_reserve_file *file)
{
	file->drain_cpu = (unsigned)MAX(sched_getcpu(), 0);
	file->job_failed = false;
	if (file->job_count > 0)
		nd_disk_queue_run(file->allowance.disk_queue, &file->job, file->loop);
}

static void start_filling(struct nd_reserve_file *file, uint64_t wanted)
{
	uint32_t extent = file->job_first = first_in_state(file, HOLE);

	file->job.work = fill;
	for (; extent < file->extent_count && file->states[extent] == HOLE &&
	       file->allowance.held < wanted && file->job_count < MAX_FILLED_PER_JOB;
	     file->job_count++)
		set_state(file, extent++, FILLING);
	start_job(file);
}

/* Punches the highest run of extents that are all free. */
static void start_punching(struct nd_reserve_file *file, uint64_t kept)
{
	file->job.work = punch;
	for (uint32_t extent = file->extent_count; extent-- > 0 && file->allowance.held > kept &&
						   file->job_count < MAX_PUNCHED_PER_JOB;) {
		if (withdraw_if_free(file, extent)) {
			set_state(file, extent, PUNCHING);
			file->job_first = extent;
			file->job_count++;
		} else if (file->job_count > 0) {
			break;
		}
	}
	start_job(file);
}

static uint64_t room_to_keep_ready(const struct nd_reserve_file *file)
{
	uint64_t flow = MAX(file->demand.flow, file->earlier_demand.flow);
	uint64_t used = MAX(file->demand.used, file->earlier_demand.used);
	uint64_t most = MIN(USUAL_READY + used, MAX_READY);

	return MIN(MIN(flow, most), file->allowance.bytes / READY_ONE_IN) / ND_HUGE_PAGE *
	       ND_HUGE_PAGE;
}

static void follow_demand(struct nd_reserve_file *file)
{
	const struct nd_allowance *allowance = &file->allowance;
	uint64_t ready = room_to_keep_ready(file);
	uint64_t needed =
		ND_ROUND_UP(MAX(file->demand.used, file->earlier_demand.used), ND_HUGE_PAGE);
	uint64_t kept = MIN(needed + ready, allowance->bytes);

	/* A program is about to be killed, and the worker may be slow to run. */
	for (uint32_t extent = file->extent_count; allowance->is_critical && extent-- > 0;)
		if (withdraw_if_free(file, extent))
			punch_now(file, extent);
	if (allowance->is_critical || file->job_count > 0)
		return;
	if (allowance->held > kept)
		start_punching(file, kept);
	else if (ready > 0)
		start_filling(file, MIN(MIN(file->used + ready, kept), allowance->ceiling));
}

static void job_ended(struct nd_task *task)
{
	struct nd_reserve_file *file = ND_CONTAINER_OF(task, struct nd_reserve_file, job.done);

	for (uint32_t extent = file->job_first; file->job_count > 0; extent++, file->job_count--) {
		if (file->job.work == punch)
			set_state(file, extent, HOLE);
		else if (file->states[extent] == FILLING && file->job_failed)
			punch_now(file, extent);
		else if (file->states[extent] == FILLING)
			set_state(file, extent, FILLED);
	}
	if (!file->job_failed)
		follow_demand(file);
}

static void period_ended(struct nd_timer *timer)
{
	struct nd_reserve_file *file = ND_CONTAINER_OF(timer, struct nd_reserve_file, period);

	if (file->demand.used > file->used || file->demand.flow > 0)
		nd_loop_set_timer(file->loop, timer, PERIOD);
	if (file->job_count == 0)
		file->wants_huge_pages = true;
	file->earlier_demand = file->demand;
	file->demand = (struct nd_demand){.used = file->used};
	follow_demand(file);
}

static void note_demand(struct nd_reserve_file *file)
{
	if (!file->period.set)
		nd_loop_set_timer(file->loop, &file->period, PERIOD);
	follow_demand(file);
}

void nd_reserve_file_note_flow(struct nd_reserve_file *file, size_t size)
{
	if (!file->states)
		return;
	if (nd_loop_now(file->loop) - file->window_start > WINDOW) {
		file->window_start = nd_loop_now(file->loop);
		file->window_flow = 0;
	}
	file->window_flow += size;
	if (file->window_flow < ND_HUGE_PAGE)
		return;
	file->demand.flow = MAX(file->demand.flow, file->window_flow);
	nd_allowance_refresh(&file->allowance);
	note_demand(file);
}

void nd_reserve_file_note_use(struct nd_reserve_file *file, uint64_t used)
{
	if (!file->states)
		return;
	if (used == file->used) {
		follow_demand(file);
		return;
	}
	file->used = used;
	file->demand.used = MAX(file->demand.used, used);
	note_demand(file);
}

/* An extent that the worker is filling is the last choice, as this thread may then block on it. */
bool nd_reserve_file_grow(struct nd_reserve_file *file, uint64_t limit)
{
	if (!file->states)
		return false;

	uint32_t extent = first_in_state(file, HOLE);
	if (extent == file->extent_count || file->allowance.held >= limit)
		extent = first_in_state(file, FILLING);
	if (extent == file->extent_count)
		return false;
	if (nd_memory_fill(bytes_of(file, extent), &(bool){false}) < 0) {
		if (file->states[extent] == HOLE)
			punch_now(file, extent);
		return false;
	}
	set_state(file, extent, FILLED);
	file->demand.used = MAX(file->demand.used, file->allowance.held); /* gaps and all */
	return true;
}

/* Counts those of a short last extent as if it were whole. */
static size_t table_pages(const struct nd_reserve_file *file)
{
	return file->extent_count * (ND_HUGE_PAGE / file->page_size);
}

static size_t table_size(const struct nd_reserve_file *file)
{
	return table_pages(file) * (ND_RESERVE_RECORD_SIZE + sizeof(nd_chain));
}

static nd_chain *links_of(const struct nd_reserve_file *file)
{
	return (void *)(file->table + table_pages(file) * ND_RESERVE_RECORD_SIZE);
}

static void set_size(struct nd_reserve_file *file, uint64_t size)
{
	size_t page_size = (size_t)getpagesize();

	*file = (struct nd_reserve_file){
		.fd = -1,
		.table_fd = -1,
		.page_size = page_size,
		.page_count = (uint32_t)(size / page_size),
		.extent_count = (uint32_t)(ND_ROUND_UP(size, ND_HUGE_PAGE) / ND_HUGE_PAGE),
		.period.expire = period_ended,
		.job.done.run = job_ended,
		.wants_huge_pages = true,
	};
}

static int init(struct nd_reserve_file *file, uint64_t size, int node, struct nd_error *err)
{
	set_size(file, size);
	file->table =
		nd_memory_map_reserve("numadrain-records", table_size(file), node, &file->table_fd);
	if (!file->table || !nd_chains_init(&file->chains, file->page_count, links_of(file)))
		return nd_fail(err, -ENOMEM, "listing its pages");
	return 0;
}

static int map(struct nd_reserve_file *file, int node, struct nd_error *err)
{
	size_t size = file->extent_count * ND_HUGE_PAGE;

	file->bytes = nd_memory_map_reserve(ND_RESERVE_NAME, size, node, &file->fd);
	return file->bytes ? 0 : nd_fail(err, -errno, "mapping %s", nd_size_format(size).text);
}

int nd_reserve_file_claim(struct nd_reserve_file *file, uint64_t size, int node,
			  struct nd_error *err)
{
	if (init(file, size, node, err) < 0)
		return err->code;
	nd_chains_add(&file->chains, 0, file->page_count);
	file->claimed = true;
	file->bytes = nd_memory_map_reserved_huge_pages(file->extent_count * ND_HUGE_PAGE, node,
							&file->fd);
	file->locked = file->bytes; /* those are never swapped */
	if (file->bytes)
		return 0;

	if (nd_limits_check_memory(size, node, err) < 0 || map(file, node, err) < 0)
		return err->code;
	for (uint32_t extent = 0; extent < file->extent_count; extent++)
		if (nd_memory_fill(bytes_of(file, extent), &file->wants_huge_pages) < 0)
			return nd_fail(err, -ENOMEM, "filling %s", nd_size_format(size).text);
	file->locked = mlock(file->bytes, size) == 0;
	if (!file->locked)
		nd_log_warning_once(
			"the reserve may be swapped out: locking it needs CAP_IPC_LOCK or RLIMIT_MEMLOCK: %m");
	return 0;
}

int nd_reserve_file_open(struct nd_reserve_file *file, uint64_t size,
			 const struct nd_plan_drain *place, size_t drain_count,
			 struct nd_loop *loop, nd_allowance_changed *changed, struct nd_error *err)
{
	if (init(file, size, place->memory_node, err) < 0 || map(file, place->memory_node, err) < 0)
		return err->code;
	file->loop = loop;
	file->states = calloc(file->extent_count, sizeof(*file->states));
	if (!file->states)
		return nd_fail(err, -ENOMEM, "listing its extents");
	return nd_allowance_init(&file->allowance, place, drain_count, loop, changed, err);
}

void nd_reserve_file_deinit(struct nd_reserve_file *file)
{
	nd_allowance_deinit(&file->allowance);
	if (file->bytes)
		munmap(file->bytes, file->extent_count * ND_HUGE_PAGE);
	if (file->table)
		munmap(file->table, table_size(file));
	if (file->page_size > 0) {
		nd_closep(&file->fd);
		nd_closep(&file->table_fd);
	}
	nd_chains_deinit(&file->chains);
	free(file->states);
	*file = (struct nd_reserve_file){0};
}

int nd_reserve_file_inherit(struct nd_reserve_file *file, int fd, int table_fd,
			    struct nd_error *err)
{
	struct stat status = {0};

	fstat(fd, &status);
	set_size(file, (uint64_t)status.st_size);
	file->fd = fd;
	file->table_fd = table_fd;
	file->table = nd_memory_map_file(table_fd, table_size(file));
	file->bytes = nd_memory_map_file(fd, (size_t)status.st_size);
	if (!file->table || !file->bytes)
		return nd_fail(err, -errno, "mapping the last engine's reserve");
	file->chains.next = links_of(file);
	return 0;
}

nd_chain nd_reserve_file_next_record(const struct nd_reserve_file *file, nd_chain from,
				     nd_chain *end)
{
	off_t start = lseek(file->table_fd, (off_t)from * ND_RESERVE_RECORD_SIZE, SEEK_DATA);

	if (start < 0 || start / ND_RESERVE_RECORD_SIZE >= file->page_count)
		return ND_NO_CHAIN;
	*end = (nd_chain)MIN(lseek(file->table_fd, start, SEEK_HOLE) / ND_RESERVE_RECORD_SIZE,
			     file->page_count);
	return (nd_chain)(start / ND_RESERVE_RECORD_SIZE);
}

uint8_t *nd_reserve_file_run(const struct nd_reserve_file *file, nd_chain chain, size_t offset,
			     size_t *size)
{
	uint32_t count, first = nd_chains_run(&file->chains, chain,
					      (uint32_t)(offset / file->page_size), &count);

	*size = count * file->page_size - offset % file->page_size;
	return file->bytes + first * file->page_size + offset % file->page_size;
}
