/* SPDX-License-Identifier: GPL-2.0-only */
/* The input is what a service says to `cat --follow`: a byte to choose the format, its count of
 * senders (1), page size (4) and start (8), then messages, each after its size (2). The events are
 * described by a file of the `trace_dat` corpus. */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/socket.h"
#include "consumerd/formats/dat/feed.h"
#include "consumerd/tools/trace/ftrace/recording.h"
#include "tests/fuzz/printing.h"
#include "tests/fuzz/target.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

enum {
	MAX_MESSAGES = 64, /* so that they fit a socket's buffer */
	STEPS_PER_BYTE = 2,
};

static void send_file(int socket, const char *path)
{
	ND_CLEANUP(nd_closep) int fd = open(path, O_RDONLY);

	require(fd >= 0 && nd_socket_send_fd(socket, fd, &(struct nd_error){0}) == 0);
}

/* Returns the service's end of the feed, or -1 if the follower refuses the reply. */
static int follow(struct nd_reading *reading, const struct nd_feed_reply *reply)
{
	struct nd_feed_request request;
	struct nd_error err;
	int ends[2];

	require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);

	ND_CLEANUP(nd_closep) int service = ends[0];
	ND_CLEANUP(nd_closep) int follower = ends[1];
	require(nd_socket_send(service, reply, sizeof(*reply), &err) == 0);
	send_file(service, CORPUS "/trace_dat/our-own");
	send_file(service, "/dev/null"); /* no task names */
	if (nd_follow_open(reading, follower, 100 * ND_MILLISECOND, &err) < 0) {
		require(err.code == -EBADMSG);
		return -1;
	}
	require(nd_socket_receive(service, &request, sizeof(request), &err) == 0);
	return nd_socket_receive_fd(service, &err);
}

/* Returns how many of them could end a sender. */
static unsigned send_messages(int feed, struct fuzz_input input)
{
	unsigned ends = 0;

	for (unsigned i = 0; i < MAX_MESSAGES && input.size > 0; i++) {
		struct fuzz_input message = fuzz_take_bytes(&input, fuzz_take_number(&input, 2));
		struct nd_feed_message header = {0};

		require(send(feed, message.bytes, message.size, MSG_DONTWAIT) ==
			(ssize_t)message.size);
		memcpy(&header, message.bytes, MIN(message.size, sizeof(header)));
		ends += header.kind == ND_FEED_END;
	}
	return ends;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	ND_CLEANUP(nd_reading_deinit) struct nd_reading reading = {.selection = &everything};
	struct fuzz_input input = {bytes, size};
	uint8_t choice = (uint8_t)fuzz_take_number(&input, 1);
	struct nd_feed_reply reply = {0};

	reply.sender_count = (uint32_t)fuzz_take_number(&input, 1);
	reply.page_size = (uint32_t)fuzz_take_number(&input, 4);
	reply.start = fuzz_take_number(&input, 8);

	int feed = follow(&reading, &reply);
	if (feed < 0)
		return 0;
	unsigned ends = send_messages(feed, input);
	close(feed);
	require(print_reading(&reading, choice, STEPS_PER_BYTE * (unsigned)size + MAX_MESSAGES));
	require(reading.incomplete || ends >= reply.sender_count);
	return 0;
}
