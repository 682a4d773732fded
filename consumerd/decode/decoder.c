/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/decode/decoder.h"

#include "common/child.h"
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/directory.h"
#include "consumerd/decode/graph.h"
#include "consumerd/formats/ctf/metadata.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum {
	NOBODY = 65534
};

/* A spawned child's descriptors. A forked one keeps its parent's numbers. */
enum {
	SPAWNED_EXCHANGE = STDOUT_FILENO,
	SPAWNED_FOLDER = 3,
	SPAWNED_METADATA,
	SPAWNED_PACKETS,
};

struct exchange {
	struct nd_decode_request request;
	struct nd_decoding result;
	bool succeeded;
};

static bool store(int file, const struct exchange *exchange)
{
	return pwrite(file, exchange, sizeof(*exchange), 0) == sizeof(*exchange);
}

static bool load(int file, struct exchange *exchange)
{
	return pread(file, exchange, sizeof(*exchange), 0) == sizeof(*exchange);
}

/* The child */

static bool become(uid_t uid, gid_t gid)
{
	return setresgid(gid, gid, gid) == 0 && setresuid(uid, uid, uid) == 0;
}

/* A user namespace may lack `nobody`. The child then becomes the user whose files its parent is
 * working on, who may be root. Being killed tells the parent nothing about the packets. */
static void drop_privileges(void)
{
	uid_t uid = (uid_t)setfsuid((uid_t)-1);
	gid_t gid = (gid_t)setfsgid((gid_t)-1);

	if (geteuid() == 0) {
		setgroups(0, NULL);
		if (!become(NOBODY, NOBODY) &&
		    ((errno != EINVAL && errno != EPERM) || !become(uid, gid)))
			raise(SIGKILL);
	}
	/* A forked child has a copy of its parent's memory. A change of user resets this. */
	prctl(PR_SET_DUMPABLE, 0);
}

/* NULL for a message whose time need not be in order. */
static const bt_clock_snapshot *time_of(const bt_message *message, bool is_open)
{
	switch (bt_message_get_type(message)) {
	case BT_MESSAGE_TYPE_PACKET_BEGINNING:
		return bt_message_packet_beginning_borrow_default_clock_snapshot_const(message);
	case BT_MESSAGE_TYPE_EVENT:
		return bt_message_event_borrow_default_clock_snapshot_const(message);
	case BT_MESSAGE_TYPE_PACKET_END:
		return is_open ? NULL
			       : bt_message_packet_end_borrow_default_clock_snapshot_const(message);
	default:
		return NULL;
	}
}

static bool is_named(const bt_message *event, const char *name)
{
	const bt_event_class *class =
		bt_event_borrow_class_const(bt_message_event_borrow_event_const(event));

	return strcmp(bt_event_class_get_name(class) ?: "", name) == 0;
}

/* Zeros often decode as events, but their times then run past the packet's end. src.ctf.fs accepts
 * a time that goes backwards, but trace readers stop at one, so that is checked here. */
static int read_packet(struct nd_graph *graph, struct exchange *exchange, uint64_t *now)
{
	struct nd_decoding *result = &exchange->result;
	const bt_message *message;
	uint64_t events = 0;
	int r;

	while ((r = nd_graph_next(graph, 0, &message, &result->error)) > 0) {
		const bt_clock_snapshot *time = time_of(message, exchange->request.is_open);
		bt_message_type type = bt_message_get_type(message);
		uint64_t before = *now;

		*now = time ? bt_clock_snapshot_get_value(time) : before;
		if (*now < before)
			return nd_reject(&result->error, -EBADMSG, "its times go backwards");
		if (type == BT_MESSAGE_TYPE_PACKET_END) {
			if (result->whole < ND_DECODER_MAX_COUNTS)
				result->events[result->whole] = events;
			result->whole++;
			return 0;
		}
		result->last_time = *now;
		if (type != BT_MESSAGE_TYPE_EVENT)
			continue;
		events++;
		result->met_stop_event = *exchange->request.stop_event &&
					 is_named(message, exchange->request.stop_event);
		if (result->met_stop_event)
			return nd_reject(&result->error, -EBADMSG, "it has an undeclared event");
	}
	return r < 0 && r != -EAGAIN ? r : nd_reject(&result->error, -EBADMSG, "it has no end");
}

static int read_packets(int file, int folder, struct exchange *exchange)
{
	struct nd_error *err = &exchange->result.error;
	struct nd_path_text path = nd_fd_path(folder, "");
	struct nd_graph *graph = nd_graph_open_folders((char *[]){path.text}, 1, err);
	uint64_t now = 0;

	if (!graph)
		return err->code;
	if (exchange->request.count > 0 && nd_graph_port_count(graph) == 0)
		return nd_reject(err, -EBADMSG, "it has no stream");
	while (exchange->result.whole < exchange->request.count) {
		if (!exchange->request.in_order)
			now = 0;
		if (read_packet(graph, exchange, &now) < 0)
			return err->code;
		store(file, exchange); /* the next packet may crash this process */
	}
	return 0;
}

static _Noreturn void serve(int file, int folder, int lifeline, struct exchange *exchange)
{
	drop_privileges();
	nd_child_confine(lifeline, exchange->request.timeout, exchange->request.largest_packet);
	exchange->succeeded = read_packets(file, folder, exchange) == 0;

	/* The parent is waiting for this exit, so no time is spent on freeing. */
	_exit(!store(file, exchange));
}

void nd_decoder_serve(void)
{
	struct exchange exchange;

	if (fcntl(SPAWNED_PACKETS, F_GET_SEALS) >= 0 && load(SPAWNED_EXCHANGE, &exchange))
		serve(SPAWNED_EXCHANGE, SPAWNED_FOLDER, STDIN_FILENO, &exchange);
}

/* The parent */

static int add_file(struct nd_decoder *decoder, const char *name, int *fd, int spawned_as)
{
	*fd = memfd_create(name, MFD_CLOEXEC);
	if (*fd < 0)
		return -1;
	return symlinkat(nd_fd_path(decoder->start == ND_DECODER_FORKS ? *fd : spawned_as, "").text,
			 decoder->folder.folder, name);
}

int nd_decoder_init(struct nd_decoder *decoder, enum nd_decoder_start start,
		    const char *usual_place, struct nd_error *err)
{
	*decoder = (struct nd_decoder){start, .metadata = -1, .packets = -1, .exchange = -1};
	if (start == ND_DECODER_FORKS) {
		/* This has nothing to read, but loads the plug-in once for all the children. */
		err->code = 0;
		nd_graph_free(nd_graph_open_folders(NULL, 0, err));
		if (err->code == -ENOENT)
			return err->code;
	}
	if (nd_temporary_make(&decoder->folder, nd_temporary_place(usual_place), err) < 0)
		return nd_wrap(err, "preparing to decode packets (TMPDIR chooses the place)");
	decoder->exchange = memfd_create("exchange", MFD_CLOEXEC);
	if (decoder->exchange < 0 || fchmod(decoder->folder.folder, 0755) < 0 ||
	    add_file(decoder, ND_METADATA_FILE, &decoder->metadata, SPAWNED_METADATA) < 0 ||
	    add_file(decoder, "packets", &decoder->packets, SPAWNED_PACKETS) < 0)
		return nd_fail(err, -errno, "preparing to decode packets");
	return 0;
}

void nd_decoder_deinit(struct nd_decoder *decoder)
{
	nd_closep(&decoder->metadata);
	nd_closep(&decoder->packets);
	nd_closep(&decoder->exchange);
	nd_temporary_remove(&decoder->folder);
}

static int start_child(const struct nd_decoder *decoder, struct exchange *exchange,
		       struct nd_child *child, struct nd_error *err)
{
	const int given[] = {decoder->exchange, decoder->folder.folder, decoder->metadata,
			     decoder->packets};

	if (!store(decoder->exchange, exchange))
		return nd_fail(err, -ENOSPC, "writing its request");
	if (decoder->start == ND_DECODER_SPAWNS) {
		if (nd_child_spawn_self(child, ND_DECODER_COMMAND, given, ND_ARRAY_SIZE(given),
					err) < 0)
			return err->code;
		nd_child_offer_to_oom_killer(child->pid);
		return 0;
	}

	pid_t pid = nd_child_fork(child, err);
	if (pid != 0)
		return pid;
	close(STDERR_FILENO);
	serve(decoder->exchange, decoder->folder.folder, child->lifeline, exchange);
}

/* A crash is the packets' fault. Being ended from outside is not. */
static bool was_killed(int status)
{
	return WIFSIGNALED(status) && (WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM ||
				       WTERMSIG(status) == SIGXCPU);
}

int nd_decode(const struct nd_decoder *decoder, const struct nd_decode_request *request,
	      struct nd_decoding *result)
{
	struct exchange exchange = {.request = *request};
	struct nd_error *err = &result->error;
	struct nd_child child;

	*result = (struct nd_decoding){0};
	if (start_child(decoder, &exchange, &child, err) < 0)
		return nd_wrap(err, "the decoder");

	int status = nd_child_wait(&child, nd_now() + request->timeout);
	/* The child's answer is no more to be trusted than the packets. */
	bool answered =
		load(decoder->exchange, &exchange) && exchange.result.whole <= request->count;
	if (answered)
		*result = exchange.result;
	err->text[sizeof(err->text) - 1] = '\0';
	if (answered && exchange.succeeded && result->whole == request->count)
		return err->code = 0;
	if (err->code != 0)
		return err->code = -EBADMSG;
	if (status < 0)
		return nd_reject(err, status, "the decoder did not answer");
	if (was_killed(status))
		return nd_reject(err, -EINTR, "the process that decoded it was killed");
	return nd_reject(err, -EBADMSG, "the decoder ended without an answer");
}
