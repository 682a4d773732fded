/* SPDX-License-Identifier: GPL-2.0-only */
/* The least that a consumer must do: for each packet, wake once and hand it to the disk. It writes
 * from huge pages into files that are allocated beforehand, and prints its CPU seconds per GiB. */
#include "common/clock.h"
#include "common/units.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
	DEPTH = 16,
	MAX_FILES = 256,
};

struct load {
	const char *folder;
	size_t packet_size;
	unsigned file_count;
	uint64_t period, packet_count;
};

static struct load parse(int argc, char **argv)
{
	if (argc != 6)
		errx(2, "Usage: write-loop FOLDER FILES PACKET-BYTES MIB-PER-SECOND SECONDS");

	struct load load = {.folder = argv[1],
			    .file_count = (unsigned)strtoul(argv[2], NULL, 10),
			    .packet_size = strtoul(argv[3], NULL, 10)};
	double rate = strtod(argv[4], NULL) * ND_MIB, seconds = strtod(argv[5], NULL);

	if (load.file_count < 1 || load.file_count > MAX_FILES || load.packet_size < 1 ||
	    !(rate * seconds >= (double)load.packet_size))
		errx(2, "it takes 1 to %d files, and at least one packet", MAX_FILES);
	load.period = (uint64_t)((double)load.packet_size / rate * ND_SECOND);
	load.packet_count = (uint64_t)(rate * seconds / (double)load.packet_size);
	return load;
}

static int open_file(const struct load *load)
{
	int fd = open(load->folder, O_TMPFILE | O_WRONLY | O_DIRECT, 0600);
	uint64_t size = (load->packet_count / load->file_count + 1) * load->packet_size;

	if (fd < 0 || fallocate(fd, 0, 0, (off_t)size) < 0)
		err(1, "making a file for direct writes in %s", load->folder);
	return fd;
}

static uint8_t *make_packets(size_t size)
{
	uint8_t *packets = aligned_alloc(2 * ND_MIB, ND_ROUND_UP(size, 2 * ND_MIB));

	if (!packets)
		err(1, "allocating packets");
	madvise(packets, size, MADV_HUGEPAGE);
	return memset(packets, 'x', size);
}

static unsigned reap(struct io_uring *ring, size_t packet_size)
{
	struct io_uring_cqe *completion;
	unsigned head, count = 0;

	io_uring_for_each_cqe(ring, head, completion)
	{
		if (completion->res != (int)packet_size)
			errx(1, "writing: %s",
			     strerror(completion->res < 0 ? -completion->res : ENOSPC));
		count++;
	}
	io_uring_cq_advance(ring, count);
	return count;
}

static double cpu_seconds(void)
{
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return (double)used.tv_sec + (double)used.tv_nsec / ND_SECOND;
}

static void write_packets(struct io_uring *ring, const struct load *load, const int *files,
			  const uint8_t *packets)
{
	uint64_t start = nd_now();
	unsigned in_flight = 0;

	for (uint64_t i = 0; i < load->packet_count; i++) {
		struct timespec due = nd_timespec(start + i * load->period);

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
		io_uring_prep_write(io_uring_get_sqe(ring), files[i % load->file_count],
				    packets + i % DEPTH * load->packet_size,
				    (unsigned)load->packet_size,
				    i / load->file_count * load->packet_size);
		if (++in_flight == DEPTH)
			io_uring_submit_and_wait(ring, 1);
		else
			io_uring_submit_and_get_events(ring);
		in_flight -= reap(ring, load->packet_size);
	}
	while (in_flight > 0) {
		io_uring_submit_and_wait(ring, in_flight);
		in_flight -= reap(ring, load->packet_size);
	}
}

int main(int argc, char **argv)
{
	struct load load = parse(argc, argv);
	uint8_t *packets = make_packets(DEPTH * load.packet_size);
	int files[MAX_FILES];
	struct io_uring ring;
	int r = io_uring_queue_init(DEPTH, &ring,
				    IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN);

	if (r < 0)
		errx(1, "setting up io_uring as of Linux 6.1: %s", strerror(-r));
	for (unsigned i = 0; i < load.file_count; i++)
		files[i] = open_file(&load);

	double before = cpu_seconds();
	write_packets(&ring, &load, files, packets);
	printf("%f\n", (cpu_seconds() - before) * (double)ND_GIB /
			       (double)(load.packet_count * load.packet_size));
	io_uring_queue_exit(&ring);
	free(packets);
	return 0;
}
