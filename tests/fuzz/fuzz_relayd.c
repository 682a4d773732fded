/* SPDX-License-Identifier: GPL-2.0-only */
/* The input is a byte that counts requests, a byte to choose each, a byte for the size of pieces,
 * then all that lttng-relayd replies. However that is cut into pieces, it must mean the same. */
#include "common/clock.h"
#include "consumerd/sinks/relayd/session.h"
#include "tests/fuzz/target.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	MAX_REQUESTS = 8,
	MAX_REPLIES_SIZE = 16384,
	MAX_PIECES = 32,
	SOCKET_BUFFER = 4096,
};

struct errand {
	struct nd_relayd_request request;
	char *location;
	unsigned *outstanding;
};

struct conversation {
	struct errand errands[MAX_REQUESTS];
	unsigned outstanding;
	int failure;
};

/* Nobody reads it, so its request is still being sent when the replies come. */
static const uint8_t long_metadata[16 * SOCKET_BUFFER];

static void compose(struct nd_relayd_message *message, uint8_t choice)
{
	for (unsigned i = 0; i < choice / 8U; i++)
		nd_relayd_put_index(message, 1, i, &(struct nd_relayd_index){0});
	switch (choice % 8) {
	case 0:
		nd_relayd_put_add_stream(message, &(struct nd_relayd_stream_facts){.name = "s"}, 0);
		nd_relayd_put_streams_sent(message);
		break;
	case 1:
		nd_relayd_put_data_pending(message, 1, 1);
		break;
	case 2:
		nd_relayd_put_create_chunk(message, &(struct nd_chunk_facts){.name = "chunk"});
		break;
	case 3:
		nd_relayd_put_close_chunk(message, 0,
					  (struct nd_chunk_end){.action = ND_CHUNK_ROTATED});
		break;
	case 4:
		nd_relayd_put_rotate(message, 1, NULL, 0);
		nd_relayd_put_close_stream(message, 1, 1);
		break;
	case 5:
		nd_relayd_put_reset_metadata(message, 1, 1);
		nd_relayd_put_metadata(message, 1, long_metadata, 1);
		break;
	case 6:
		nd_relayd_put_metadata(message, 1, long_metadata, sizeof(long_metadata));
		break;
	default: /* only indexes, if any */
		break;
	}
}

static void errand_done(struct nd_task *task)
{
	struct errand *errand = ND_CONTAINER_OF(task, struct errand, request.done);

	require((*errand->outstanding)-- > 0);
}

static void send_requests(struct conversation *conversation, struct nd_relayd_control *control,
			  struct fuzz_input choices)
{
	for (size_t i = 0; i < choices.size; i++) {
		struct errand *errand = &conversation->errands[i];

		errand->location = calloc(1, PATH_MAX); /* apart, so that ASan guards its end */
		errand->outstanding = &conversation->outstanding;
		errand->request.answer.location = errand->location;
		errand->request.done.run = errand_done;
		errand->request.home = control->loop;
		compose(&errand->request.message, choices.bytes[i]);
		conversation->outstanding++;
		nd_relayd_control_send(control, &errand->request);
	}
}

static void failure_heard(struct nd_task *task)
{
	/* The control connection closes itself, and there is no other. */
}

static void converse(struct conversation *conversation, struct fuzz_input choices,
		     struct fuzz_input replies, size_t piece_size)
{
	struct nd_relayd_session session = {.references = 1,
					    .silence_timeout = 3600 * ND_SECOND,
					    .control_failure.run = failure_heard};
	struct nd_relayd_control *control = &session.control;
	struct nd_loop *loop;
	struct nd_error err;
	struct nd_io *io;
	int ends[2];

	require(nd_io_sync_new(&io, &err) == 0 && nd_loop_new(&loop, io, &err) == 0);
	require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BUFFER}, sizeof(int));
	nd_relayd_control_init(control, &session, loop, ends[0]);
	nd_relayd_control_start(control);
	send_requests(conversation, control, choices);
	nd_loop_step(loop);

	for (unsigned i = 1; replies.size > 0 && control->socket >= 0; i++) {
		struct fuzz_input piece =
			fuzz_take_bytes(&replies, i < MAX_PIECES ? piece_size : SIZE_MAX);

		require(write(ends[1], piece.bytes, piece.size) == (ssize_t)piece.size);
		nd_loop_step(loop);
	}
	shutdown(ends[1], SHUT_WR);
	while (control->socket >= 0 || conversation->outstanding > 0)
		nd_loop_step(loop);
	conversation->failure = session.failure;
	close(ends[1]);
	nd_loop_free(loop);
}

static void compare(const struct nd_relayd_request *a, const struct nd_relayd_request *b)
{
	require(a->succeeded == (a->answer.count == a->message.asked_count));
	require(a->succeeded == b->succeeded && a->answer.count == b->answer.count);
	require(a->answer.handle == b->answer.handle && a->answer.pending == b->answer.pending);
	require(strcmp(a->answer.location, b->answer.location) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct fuzz_input input = {bytes, size};
	struct fuzz_input choices =
		fuzz_take_bytes(&input, fuzz_take_number(&input, 1) % (MAX_REQUESTS + 1));
	size_t piece_size = 1 + fuzz_take_number(&input, 1);
	struct fuzz_input replies = fuzz_take_bytes(&input, MAX_REPLIES_SIZE);
	struct conversation whole = {0}, pieced = {0};

	converse(&whole, choices, replies, SIZE_MAX);
	converse(&pieced, choices, replies, piece_size);
	require(whole.failure != 0 && whole.failure == pieced.failure);
	for (size_t i = 0; i < choices.size; i++) {
		compare(&whole.errands[i].request, &pieced.errands[i].request);
		free(whole.errands[i].location);
		free(pieced.errands[i].location);
	}
	return 0;
}
