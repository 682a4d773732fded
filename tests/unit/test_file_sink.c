/* SPDX-License-Identifier: GPL-2.0-only */
/* A stream, its reserve and a file sink, on a disk that ends writes late, short or not at all. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "consumerd/engine/stream.h"
#include "consumerd/formats/ctf/index.h"
#include "consumerd/sinks/file/state.h"
#include "tests/unit/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	PAGE = 4096,
	SLOT_SIZE = 2 * PAGE,
	LARGE_SLOT_SIZE = (ND_FILE_WRITE_PARTS + 2) * PAGE,
	DEPTH = 8,
	MAX_PACKETS = 600,
	LARGE_PACKETS = 20,
};

static struct world {
	unsigned short seed[3];
	struct nd_io disk;
	struct nd_write *write;
	int most_parts;
	unsigned one_failure_in, failures_left;
	bool hangs; /* each write, until the stream can take no more */

	uint64_t reserve_size, reserve_peak;
	bool fragmented; /* every other page of the reserve is taken, and packets are large */
	struct nd_stream stream;
	unsigned taken, released;
	enum nd_cause obstacle;
	bool obstructed;
	_Alignas(PAGE) uint8_t ring[DEPTH * LARGE_SLOT_SIZE];
	bool flush_requested, gives_up, finished, whole;
	size_t sizes[MAX_PACKETS]; /* 0 for a packet that was given up */
} world;

static unsigned roll(unsigned sides)
{
	return (unsigned)nrand48(world.seed) % sides;
}

static size_t slot_size(void)
{
	return world.fragmented ? LARGE_SLOT_SIZE : SLOT_SIZE;
}

static unsigned packet_count(void)
{
	return world.fragmented ? LARGE_PACKETS : MAX_PACKETS;
}

static uint8_t *slot_of(unsigned number)
{
	return world.ring + number % DEPTH * slot_size();
}

static void disk_write(struct nd_io *io, struct nd_write *write)
{
	/* Anything else could show a reader a hole, or bytes that are no packet. */
	assert_null(world.write);
	assert_int_equal(write->offset, lseek(write->fd, 0, SEEK_END));
	world.write = write;
	world.most_parts = MAX(world.most_parts, write->part_count);
}

static bool disk_is_working(void)
{
	return world.write && (!world.hangs || world.obstructed || world.taken == packet_count());
}

static void disk_wait(struct nd_io *io, int fd, uint64_t deadline)
{
	struct timespec timeout = nd_time_until(disk_is_working() ? 0 : deadline);

	ppoll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, &timeout, NULL);
}

static bool disk_reap(struct nd_io *io)
{
	if (!disk_is_working())
		return true;

	struct nd_write *write = ND_TAKE(world.write);
	const struct iovec page = {write->parts->iov_base, PAGE};
	bool is_short = roll(4) == 0;
	const struct iovec *parts = is_short ? &page : write->parts;
	int count = is_short ? 1 : write->part_count;
	size_t size = 0;

	for (int i = 0; i < count; i++)
		size += parts[i].iov_len;
	write->result = pwritev(write->fd, parts, count, (off_t)write->offset);
	assert_int_equal(write->result, size);
	if (world.failures_left > 0 && roll(world.one_failure_in) == 0) {
		world.failures_left--;
		write->result = -ENOSPC;
	}
	nd_disk_queue_write_ended(write);
	return true;
}

static void disk_free(struct nd_io *io)
{
}

static bool take(struct nd_stream *stream, struct nd_packet *packet)
{
	unsigned number = world.taken;

	if (number == packet_count()) {
		if (stream->held_count == 0)
			nd_stream_end(stream);
		return false;
	}
	if (world.flush_requested)
		nd_stream_request_flush(stream);
	if (world.gives_up)
		nd_stream_give_up(stream);
	packet->size = world.sizes[number] = roll(3) == 0 ? PAGE : slot_size();
	packet->data = memset(slot_of(number), (int)(number % 251), packet->size);
	packet->facts = (struct nd_packet_facts){.end = number + 1, .sequence = world.taken++};
	world.obstructed = false;
	return true;
}

/* Writers have the slot back at once, whatever write still points at it. */
static void release(struct nd_stream *stream, struct nd_packet *packet)
{
	assert_int_equal(packet->facts.sequence, world.released);
	memset(slot_of(world.released++), 0xff, slot_size());
}

static void dropped(struct nd_stream *stream, const struct nd_packet *packet)
{
	world.sizes[packet->facts.sequence] = 0;
}

static enum nd_occupancy occupancy(struct nd_stream *stream)
{
	return world.taken < packet_count() ? ND_OCCUPANCY_HIGH : ND_OCCUPANCY_LOW;
}

static void obstructed(struct nd_stream *stream, enum nd_cause cause)
{
	world.obstructed = true;
	world.obstacle = MAX(world.obstacle, cause);
}

static void sink_closed(struct nd_stream *stream, bool whole)
{
	world.whole = whole;
}

static void finished(struct nd_stream *stream)
{
	world.finished = true;
}

/* Leaves no two free pages in a row. Returns the bytes that it keeps. */
static uint64_t fragment(struct nd_reserve *reserve)
{
	uint64_t account = 0;
	nd_chain count = 0;

	while (nd_reserve_take_run(reserve, 1, &account) != ND_NO_CHAIN)
		count++;
	for (uint64_t other = 0; nd_reserve_take_run(reserve, 1, &other) != ND_NO_CHAIN; other = 0)
		account += other;
	for (nd_chain page = 0; page < count; page += 2)
		nd_reserve_give_back(reserve, page, &account);
	return account;
}

static void run_stream(uint64_t file_size_limit)
{
	static const struct nd_io_ops disk = {
		.write = disk_write, .wait = disk_wait, .reap = disk_reap, .free = disk_free};
	static const struct nd_source_ops source = {
		.take = take,
		.release = release,
		.sink_closed = sink_closed,
		.finished = finished,
		.dropped = dropped,
		.occupancy = occupancy,
		.obstructed = obstructed,
	};
	const struct nd_plan_drain drain = {.memory_node = ND_NO_NODE,
					    .reserve = {world.reserve_size, .given = true}};
	struct nd_stream_home streams = {.streams = CDS_LIST_HEAD_INIT(streams.streams)};
	struct nd_file_place place = {.gone = nd_file_series_free};
	const struct nd_sink_request request = {.directory = "",
						.name = "data",
						.content = ND_CONTENT_INDEXED_PACKETS,
						.file_size_limit = file_size_limit};
	struct nd_file_home home = {.directory = open(".", O_RDONLY), .label = "scratch"};
	struct nd_cpuset cpus;
	const struct nd_worker_place workers = {.name = "worker", .cpus = &cpus};
	struct nd_error err;

	scratch_folder("index");
	assert_int_equal(sched_getaffinity(0, sizeof(cpus.mask), cpus.mask), 0);
	world.disk.ops = &disk;
	assert_int_equal(nd_loop_new(&streams.loop, &world.disk, &err), 0);
	assert_int_equal(nd_reserve_init(&streams.reserve, &drain, 1, streams.loop, &err), 0);
	assert_int_equal(nd_disk_queue_new(&place.disk_queue, streams.loop, &workers, ".", &err),
			 0);
	assert_int_equal(nd_stream_init(&world.stream, &source, &streams, DEPTH, &err), 0);

	uint64_t kept = world.fragmented ? fragment(&streams.reserve) : 0;
	world.stream.may_park = true;
	nd_stream_start(&world.stream, nd_file_sink_new(nd_file_series_new(&home, "", &request),
							&place, &request));
	while (!world.finished)
		nd_loop_step(streams.loop);

	assert_int_equal(streams.reserve.used, kept);
	world.reserve_peak = streams.reserve.peak;
	nd_stream_deinit(&world.stream);
	nd_disk_queue_free(place.disk_queue);
	nd_reserve_deinit(&streams.reserve);
	nd_loop_free(streams.loop);
	close(home.directory);
}

static unsigned next_stored(unsigned number)
{
	while (number < packet_count() && world.sizes[number] == 0)
		number++;
	return number;
}

/* The file must be exactly the stored packets from `number` on that its index lists. Returns the
 * number of the next. */
static unsigned check_file(const char *name, unsigned number, uint64_t size_limit)
{
	FILE *data = fopen(name, "r"), *index = fopen(scratch_format("index/%s.idx", name), "r");
	static uint8_t found[LARGE_SLOT_SIZE], expected[LARGE_SLOT_SIZE];
	struct nd_index_entry entry;

	assert_true(data && index);
	assert_int_equal(fseek(index, sizeof(struct nd_index_header), SEEK_SET), 0);
	while (fread(&entry, sizeof(entry), 1, index) == 1) {
		assert_true(number < packet_count());
		size_t size = world.sizes[number];

		assert_int_equal(be64toh(entry.sequence), number);
		assert_int_equal(be64toh(entry.offset), ftell(data));
		assert_int_equal(be64toh(entry.packet_bits), size * 8);
		assert_int_equal(fread(found, 1, size, data), size);
		assert_memory_equal(found, memset(expected, (int)(number % 251), size), size);
		number = next_stored(number + 1);
	}
	assert_int_equal(fgetc(data), EOF);
	assert_true((uint64_t)ftell(data) <= size_limit);
	fclose(data);
	fclose(index);
	return number;
}

static unsigned count_given_up(void)
{
	unsigned count = 0;

	for (unsigned number = 0; number < packet_count(); number++)
		count += world.sizes[number] == 0;
	return count;
}

static void check_ending(void)
{
	struct nd_ending ending;
	struct nd_error err;
	unsigned last = packet_count();

	while (last > 0 && world.sizes[last - 1] == 0)
		last--;
	assert_int_equal(nd_ending_read(AT_FDCWD, "data", &ending, &err), 0);
	assert_int_equal(ending.last_time, last);
	assert_int_equal(ending.cut, last < packet_count());
}

static void a_flush_loses_nothing_to_failed_writes(void **state)
{
	world = (struct world){
		.seed = {1}, .one_failure_in = 20, .failures_left = 2, .flush_requested = true};
	run_stream(0);
	assert_int_equal(world.failures_left, 0);
	assert_int_equal(count_given_up(), 0);
	assert_true(world.whole);
	check_ending();
	assert_int_equal(check_file("data", 0, UINT64_MAX), packet_count());
}

static void a_sink_leaves_no_hole_where_it_gave_up(void **state)
{
	for (unsigned short seed = 0; seed < 10; seed++) {
		world = (struct world){.seed = {seed},
				       .one_failure_in = 20,
				       .failures_left = 99,
				       .gives_up = true};
		run_stream(0);
		assert_uint_in_range(count_given_up(), 1, packet_count() - 1);
		assert_false(world.whole);
		check_ending();
		assert_int_equal(check_file("data", next_stored(0), UINT64_MAX), packet_count());
	}
}

static void a_size_limit_splits_between_packets(void **state)
{
	const uint64_t limit = UINT64_C(25) * PAGE;

	world = (struct world){
		.seed = {2}, .one_failure_in = 20, .failures_left = 99, .gives_up = true};
	run_stream(limit);
	for (unsigned file = 0, number = next_stored(0); number < packet_count(); file++)
		number = check_file(scratch_format("data_%u", file), number, limit);
}

static void packets_parked_under_a_hung_write_are_stored_whole(void **state)
{
	for (unsigned short seed = 0; seed < 5; seed++) {
		world = (struct world){
			.seed = {seed}, .hangs = true, .reserve_size = 64 * SLOT_SIZE};
		run_stream(0);
		assert_uint_in_range(world.reserve_peak, world.reserve_size / 2,
				     world.reserve_size);
		assert_int_equal(world.obstacle, ND_CAUSE_RESERVE_FULL);
		assert_int_equal(count_given_up(), 0);
		assert_int_equal(check_file("data", 0, UINT64_MAX), packet_count());
	}
}

static void a_write_gathers_the_runs_of_a_parked_packet(void **state)
{
	const int page = getpagesize();

	world = (struct world){.seed = {4},
			       .hangs = true,
			       .fragmented = true,
			       .reserve_size = UINT64_C(8) * LARGE_SLOT_SIZE};
	run_stream(0);
	assert_uint_in_range(world.most_parts, MIN(ND_FILE_WRITE_PARTS, LARGE_SLOT_SIZE / page),
			     ND_FILE_WRITE_PARTS);
	assert_int_equal(count_given_up(), 0);
	assert_int_equal(check_file("data", 0, UINT64_MAX), packet_count());
}

static void parked_packets_that_are_given_up_leave_no_hole(void **state)
{
	const uint64_t limit = UINT64_C(25) * PAGE;

	world = (struct world){.seed = {3},
			       .one_failure_in = 10,
			       .failures_left = 5,
			       .hangs = true,
			       .gives_up = true,
			       .reserve_size = 32 * SLOT_SIZE};
	run_stream(limit);
	assert_uint_in_range(count_given_up(), 1, packet_count() - 1);
	assert_int_equal(world.stream.tally.lost[ND_CAUSE_DISK_FULL].packets, count_given_up());
	for (unsigned file = 0, number = next_stored(0); number < packet_count(); file++)
		number = check_file(scratch_format("data_%u", file), number, limit);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(a_flush_loses_nothing_to_failed_writes),
		scratch_test(a_sink_leaves_no_hole_where_it_gave_up),
		scratch_test(a_size_limit_splits_between_packets),
		scratch_test(packets_parked_under_a_hung_write_are_stored_whole),
		scratch_test(a_write_gathers_the_runs_of_a_parked_packet),
		scratch_test(parked_packets_that_are_given_up_leave_no_hole),
	};

	nd_log_set_level(LOG_CRIT);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
