/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/ftrace/recording.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/socket.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/tools/trace/ftrace/descriptions.h"
#include "consumerd/tools/trace/ftrace/follow_cpu.h"
#include "consumerd/tools/trace/input.h"

#include <errno.h>
#include <sys/stat.h>

#define FEED_SIZE (12 * ND_MIB) /* the kernel doubles it, for its own overhead */
#define MAX_PAGE_SIZE ND_MIB
#define NAMES_PERIOD ND_SECOND

/* Beyond this, a drain thread that gets no CPU time no longer holds up the others. */
#define MAX_QUEUED_BYTES (64 * ND_MIB)

/* The latency is divided by this: one part is the period of the watermarks, one is the margin, and
 * the rest is left for the threads to wake and the events to be printed. */
#define LATENCY_DIVISOR 5

struct follower {
	struct nd_cursor cursor;
	struct nd_followed followed;
	int feed;
	uint64_t margin;
	ND_LIST(uint64_t) sent_until; /* by sender; UINT64_MAX once it has ended */
	ND_LIST(struct nd_followed_cpu *) cpus;
	bool has_channel, ended;

	size_t message_capacity;
	struct nd_feed_message *message;
};

static void note_progress(struct follower *follower, uint32_t sender, uint64_t time)
{
	uint64_t earliest = UINT64_MAX, latest = 0;

	follower->sent_until.items[sender] = time;
	for (ND_EACH(until, &follower->sent_until)) {
		earliest = MIN(earliest, *until);
		latest = MAX(latest, *until == UINT64_MAX ? 0 : *until);
	}
	follower->ended = earliest == UINT64_MAX;
	if (follower->followed.queued_bytes > MAX_QUEUED_BYTES)
		earliest = MAX(earliest, latest);
	follower->followed.watermark =
		MAX(follower->followed.watermark, earliest - MIN(earliest, follower->margin));
	nd_followed_learn_tasks(&follower->followed, NAMES_PERIOD);
}

static void queue_message(struct follower *follower, size_t size)
{
	const struct nd_feed_message *message = follower->message;

	if (!follower->has_channel ||
	    !nd_selection_has_cpu(follower->followed.reading->selection, message->source))
		return;
	while (follower->cpus.count <= message->source)
		(void)nd_list_add(&follower->cpus);

	struct nd_followed_cpu **cpu = &follower->cpus.items[message->source];
	*cpu = *cpu ?: nd_followed_cpu_new(&follower->followed, message->source);
	follower->followed.reading->missed_events += message->missed;
	nd_followed_cpu_add(*cpu, message, size);
}

static void end_with_fault(struct follower *follower, const char *cause)
{
	struct nd_error err;

	nd_reject(&err, -EPIPE, "%s, so its last events are missing", cause);
	nd_reading_add_fault(follower->followed.reading, "the service", &err);
	follower->followed.watermark = UINT64_MAX;
	follower->ended = true;
}

/* False if nothing has come. */
static bool receive(struct follower *follower)
{
	const struct nd_feed_message *message = follower->message;
	ssize_t size = recv(follower->feed, follower->message, follower->message_capacity,
			    MSG_DONTWAIT | MSG_TRUNC);
	bool is_whole =
		size >= (ssize_t)sizeof(*message) && (size_t)size <= follower->message_capacity;
	uint32_t kind =
		is_whole && MAX(message->begin, message->end) <= INT64_MAX ? message->kind : 0;

	if (size < 0 && (errno == EAGAIN || errno == EINTR))
		return false;
	if (size <= 0)
		end_with_fault(follower, "it died");
	else if ((kind == ND_FEED_PAGES || kind == ND_FEED_GAP) && message->source < ND_MAX_CPUS)
		queue_message(follower, (size_t)size);
	else if ((kind == ND_FEED_WATERMARK || kind == ND_FEED_END) &&
		 message->source < follower->sent_until.count)
		note_progress(follower, message->source,
			      kind == ND_FEED_END ? UINT64_MAX : message->end);
	else
		end_with_fault(follower, "it sent a message that makes no sense");
	return true;
}

/* Receives more only after all events up to the watermark have been returned, so a slow reader
 * fills the socket and not its own memory. */
static enum nd_step step(struct nd_cursor *cursor)
{
	struct follower *follower = ND_CONTAINER_OF(cursor, struct follower, cursor);
	struct nd_followed *followed = &follower->followed;
	const struct nd_event *event;
	enum nd_step inner = nd_merge_step(&followed->merge, followed->watermark, &event);

	if (inner == ND_STEP_EVENT)
		cursor->event = *event; /* the CPU's cursor still owns the fields */
	if (inner != ND_STEP_END)
		return inner;
	if (follower->ended)
		return ND_STEP_END;
	cursor->event.time = followed->watermark;
	return receive(follower) ? ND_STEP_PASSED : ND_STEP_IDLE;
}

static void free_follower(struct nd_cursor *cursor)
{
	struct follower *follower = ND_CONTAINER_OF(cursor, struct follower, cursor);
	struct nd_followed *followed = &follower->followed;

	followed->reading->news = -1;
	nd_merge_deinit(&followed->merge);
	for (ND_EACH(cpu, &follower->cpus))
		nd_followed_cpu_free(*cpu);
	nd_ftrace_formats_free(followed->formats);
	nd_input_closep(&followed->task_names);
	nd_closep(&follower->feed);
	free(follower->cpus.items);
	free(follower->sent_until.items);
	free(follower->message);
	free(follower);
}

static int request_feed(struct follower *follower, int socket, uint64_t period,
			struct nd_feed_reply *reply, struct nd_error *err)
{
	const struct nd_feed_request request = {ND_FEED_VERSION, period};
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return nd_fail(err, -errno, "making a socket pair");
	follower->feed = ends[0];

	ND_CLEANUP(nd_closep) int theirs = ends[1];
	/* The first is capped by net.core.wmem_max, and the second needs CAP_NET_ADMIN. */
	setsockopt(theirs, SOL_SOCKET, SO_SNDBUF, &(int){FEED_SIZE}, sizeof(int));
	setsockopt(theirs, SOL_SOCKET, SO_SNDBUFFORCE, &(int){FEED_SIZE}, sizeof(int));
	if (nd_socket_send(socket, &request, sizeof(request), err) < 0 ||
	    nd_socket_send_fd(socket, theirs, err) < 0 ||
	    nd_socket_receive(socket, reply, sizeof(*reply), err) < 0)
		return nd_wrap(err, "it does not answer; only its own user and root may follow");
	if (reply->error.code < 0)
		return nd_reject(err, reply->error.code, "%.*s", (int)sizeof(reply->error.text),
				 reply->error.text);
	if (reply->sender_count == 0 || reply->sender_count > ND_MAX_CPUS ||
	    reply->page_size > MAX_PAGE_SIZE || reply->start > INT64_MAX)
		return nd_reject(err, -EBADMSG, "its answer makes no sense");
	return 0;
}

static FILE *receive_file(int socket, struct nd_error *err)
{
	int fd = nd_socket_receive_fd(socket, err);

	return fd < 0 ? NULL : nd_allocated(fdopen(fd, "r"));
}

static int load_description(struct nd_followed *followed, int socket, struct nd_error *err)
{
	ND_CLEANUP(nd_input_closep) FILE *stream = receive_file(socket, err);
	ND_CLEANUP(nd_dat_layout_deinit) struct nd_dat_layout layout = {0};
	struct stat status;

	if (!stream)
		return err->code;
	if (fstat(fileno(stream), &status) < 0)
		return nd_fail(err, -errno, "reading its description");

	struct nd_dat_file file = {.stream = stream, .size = (uint64_t)status.st_size};
	rewind(stream);
	if (nd_dat_layout_read(&layout, &file, err) < 0 ||
	    nd_dat_load_descriptions(&file, &layout, followed->reading->selection,
				     &followed->formats, err) < 0)
		return nd_wrap(err, "its description");
	followed->host = nd_names_add_once(&followed->reading->hosts, layout.host.text);
	followed->task_names = receive_file(socket, err);
	return followed->task_names ? 0 : err->code;
}

int nd_follow_open(struct nd_reading *reading, int socket, uint64_t latency, struct nd_error *err)
{
	struct follower *follower = nd_allocated(malloc(sizeof(*follower)));
	struct nd_feed_reply reply = {0};

	*follower = (struct follower){
		.cursor = {.step = step, .free = free_follower},
		.followed.reading = reading,
		.feed = -1,
		.margin = latency / LATENCY_DIVISOR,
		.has_channel = nd_selection_has_channel(reading->selection, ND_FTRACE_DOMAIN),
	};
	if (request_feed(follower, socket, latency / LATENCY_DIVISOR, &reply, err) < 0 ||
	    load_description(&follower->followed, socket, err) < 0) {
		free_follower(&follower->cursor);
		return err->code;
	}
	while (follower->sent_until.count < reply.sender_count)
		(void)nd_list_add(&follower->sent_until);
	follower->message_capacity =
		sizeof(*follower->message) + MAX(ND_FEED_MAX_PAGE_BYTES, reply.page_size);
	follower->message = nd_allocated(malloc(follower->message_capacity));
	follower->followed.begin = MAX(reply.start, reading->selection->begin);
	nd_names_add_once(&reading->channels, ND_FTRACE_DOMAIN);
	reading->news = follower->feed;
	nd_merge_add(&reading->merge, &follower->cursor);
	return 0;
}
