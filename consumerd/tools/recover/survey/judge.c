/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/survey/judge.h"

#include "common/child.h"
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/units.h"
#include "consumerd/decode/graph.h"
#include "consumerd/formats/ctf/metadata.h"
#include "consumerd/tools/recover/survey/message_time.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define BATCH_SIZE (32 * ND_MIB)
#define PLACEHOLDER "numadrain:undescribed"

/* The kernel tracer's text lacks it. */
#define SIGNATURE "/* CTF 1.8 */\n"

/* Tracers number their events from 0, so one that is far past those declared is one of bad bytes.
 * Few placeholders are tried first, as many are slow to parse. */
enum {
	FEW_MISSING_EVENTS = 64,
	MAX_MISSING_EVENTS = 4096,
};

struct nd_judgement {
	enum nd_verdict verdict;
	uint64_t last_time; /* of the last event */
};

static int add_file(struct nd_decoder *decoder, const char *name, int *fd, struct nd_error *err)
{
	*fd = memfd_create(name, MFD_CLOEXEC);
	if (*fd < 0)
		return nd_fail(err, -errno, "preparing to decode packets");
	return nd_stand_in_add_open_file(&decoder->folder, name, *fd, err);
}

int nd_decoder_init(struct nd_decoder *decoder, struct nd_error *err)
{
	void *shared = mmap(NULL, sizeof(*decoder->result), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	*decoder = (struct nd_decoder){.result = shared == MAP_FAILED ? NULL : shared};
	if (!decoder->result)
		return nd_fail(err, -errno, "preparing to decode packets");
	signal(SIGCHLD, SIG_DFL);

	/* This has nothing to read, but loads the plug-in once for all the children. */
	nd_graph_free(nd_graph_open_folders(NULL, 0, err));
	if (err->code == -ENOENT || nd_stand_in_make_empty(&decoder->folder, err) < 0)
		return err->code;
	chmod(decoder->folder.path, 0755); /* the child is the trace's owner */
	return add_file(decoder, "metadata", &decoder->metadata, err)
		       ?: add_file(decoder, "stream", &decoder->stream, err);
}

void nd_decoder_deinit(struct nd_decoder *decoder)
{
	nd_stand_in_remove(&decoder->folder);
	if (decoder->result)
		munmap(decoder->result, sizeof(*decoder->result));
}

static int resize(int fd, uint64_t size, struct nd_error *err)
{
	return ftruncate(fd, (off_t)size) < 0 ? nd_fail(err, -errno, "decoding it") : 0;
}

int nd_decoder_use_metadata(struct nd_decoder *decoder, const struct nd_bytes *text,
			    struct nd_error *err)
{
	decoder->text = nd_ctf_text(text->data, text->size);
	decoder->state = text->size > 0 ? ND_METADATA_UNTRIED : ND_METADATA_USELESS;
	if (resize(decoder->metadata, 0, err) < 0 ||
	    nd_write_at(decoder->metadata, SIGNATURE, strlen(SIGNATURE), 0, err) < 0)
		return err->code;
	return nd_write_at(decoder->metadata, text->data, text->size, strlen(SIGNATURE), err);
}

/* The child */

static bool is_placeholder(const bt_message *message)
{
	if (bt_message_get_type(message) != BT_MESSAGE_TYPE_EVENT)
		return false;

	const bt_event *event = bt_message_event_borrow_event_const(message);
	return strcmp(bt_event_class_get_name(bt_event_borrow_class_const(event)) ?: "",
		      PLACEHOLDER) == 0;
}

/* Zeros often decode as events, but their times then run past the packet's end. */
static enum nd_verdict read_stream(struct nd_graph *graph, const struct nd_found_packet *packets,
				   size_t count, uint64_t *last_time)
{
	int port =
		nd_graph_find_port(graph, packets->header.stream_class, packets->header.instance);
	const bt_message *message;
	struct nd_error err;
	uint64_t now = 0;
	int r;

	if (port < 0)
		return ND_TORN;
	while ((r = nd_graph_next(graph, port, &message, &err)) == 1) {
		const bt_clock_snapshot *snapshot = nd_message_time(message);
		bt_message_type type = bt_message_get_type(message);

		count -= type == BT_MESSAGE_TYPE_PACKET_END;
		if (!snapshot || (type == BT_MESSAGE_TYPE_PACKET_END && packets->open))
			continue;
		if (bt_clock_snapshot_get_value(snapshot) < now)
			return ND_TORN;
		now = bt_clock_snapshot_get_value(snapshot);
		*last_time = now;
		if (is_placeholder(message))
			return packets->open || now <= packets->header.end ? ND_UNDESCRIBED
									   : ND_TORN;
	}
	return r == 0 && count == 0 ? ND_WHOLE : ND_TORN;
}

/* Some fifty times what an idle machine needs. */
static uint64_t time_allowed(uint64_t size)
{
	return (60 + 2 * size / ND_MIB) * ND_SECOND;
}

static _Noreturn void decode(const struct nd_decoder *decoder,
			     const struct nd_found_packet *packets, size_t count, int lifeline,
			     uint64_t time)
{
	uid_t uid = (uid_t)setfsuid((uid_t)-1);
	gid_t gid = (gid_t)setfsgid((gid_t)-1);
	uint64_t largest = 0;
	struct nd_error err;

	if (setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0)
		raise(SIGKILL);
	prctl(PR_SET_DUMPABLE, 0);
	close(STDERR_FILENO);
	for (size_t i = 0; i < count; i++)
		largest = MAX(largest, nd_found_packet_content(&packets[i]));
	nd_child_confine(lifeline, time, largest);

	struct nd_graph *graph = nd_graph_open_folders(&decoder->folder.path, 1, &err);
	if (!graph)
		decoder->result->verdict = ND_TORN;
	else if (count == 0)
		decoder->result->verdict = ND_WHOLE;
	else
		decoder->result->verdict =
			read_stream(graph, packets, count, &decoder->result->last_time);
	_exit(0);
}

/* The parent */

static int copy_packet(const struct nd_decoder *decoder, int file,
		       const struct nd_found_packet *packet, uint64_t *end, struct nd_error *err)
{
	struct nd_packet_header header = packet->header;
	uint64_t size = nd_found_packet_content(packet);
	uint8_t block[64 * 1024];

	for (uint64_t done = 0, step; done < size; done += step) {
		const uint8_t *bytes = packet->bytes ? packet->bytes + done : block;

		step = MIN(sizeof(block), size - done);
		if ((!packet->bytes &&
		     nd_file_read_at(file, block, step, packet->offset + done, err) < 0) ||
		    nd_write_at(decoder->stream, bytes, step, *end + done, err) < 0)
			return err->code;
	}
	header.packet_bits = nd_found_packet_least_extent(packet) * 8;
	if (nd_write_at(decoder->stream, &header, MIN(sizeof(header), size), *end, err) < 0)
		return err->code;
	*end += nd_found_packet_least_extent(packet);
	return resize(decoder->stream, *end, err);
}

/* Returns one verdict on them all. */
static int try_packets(const struct nd_decoder *decoder, int file,
		       const struct nd_found_packet *packets, size_t count, struct nd_error *err)
{
	struct nd_child child;
	uint64_t end = 0;

	if (resize(decoder->stream, 0, err) < 0)
		return err->code;
	for (size_t i = 0; i < count; i++)
		if (copy_packet(decoder, file, &packets[i], &end, err) < 0)
			return err->code;

	*decoder->result = (struct nd_judgement){.verdict = ND_TORN};
	if (nd_child_fork(&child, err) < 0)
		return err->code;
	if (child.pid == 0)
		decode(decoder, packets, count, child.lifeline, time_allowed(end));

	/* A crash is a verdict on the bytes. Being ended from outside is not. */
	int status = nd_child_wait(&child, nd_now() + time_allowed(end));
	if (status < 0)
		return nd_fail(err, status, "decoding it");
	if (WIFSIGNALED(status) && (WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM ||
				    WTERMSIG(status) == SIGXCPU))
		return nd_reject(err, -EINTR, "the process that decoded it was killed");
	return (int)decoder->result->verdict;
}

/* A packet is not to blame for metadata that does not parse. */
static int try_metadata(struct nd_decoder *decoder, struct nd_error *err)
{
	int verdict = try_packets(decoder, -1, NULL, 0, err);

	decoder->state = verdict == ND_WHOLE ? ND_METADATA_PARSES : ND_METADATA_USELESS;
	return verdict;
}

static bool declares_stream(struct nd_tsdl text, uint64_t stream_class)
{
	for (struct nd_tsdl stream; (stream = nd_tsdl_next_block(&text, "stream")).at;)
		if (nd_tsdl_number(nd_tsdl_value(stream, "id")) == stream_class)
			return true;
	return false;
}

static void declare_placeholders(struct nd_tsdl text, uint32_t stream_class, size_t count,
				 struct nd_bytes *more)
{
	bool declared[UINT16_MAX + 1] = {0};
	size_t end = count;

	for (struct nd_tsdl event; (event = nd_tsdl_next_block(&text, "event")).at;) {
		uint64_t id = nd_tsdl_number(nd_tsdl_value(event, "id"));

		if (id <= UINT16_MAX &&
		    nd_tsdl_number(nd_tsdl_value(event, "stream_id")) == stream_class) {
			declared[id] = true;
			end++;
		}
	}
	for (size_t id = 0; id < MIN(end, ND_ARRAY_SIZE(declared)); id++) {
		char line[128];

		snprintf(line, sizeof(line),
			 "\nevent { name = \"" PLACEHOLDER "\"; id = %zu; stream_id = %" PRIu32
			 "; };",
			 id, stream_class);
		if (!declared[id])
			nd_bytes_append(more, line, strlen(line));
	}
}

static int try_with_placeholders(const struct nd_decoder *decoder, int file,
				 const struct nd_found_packet *packet, size_t count,
				 struct nd_error *err)
{
	uint64_t size = strlen(SIGNATURE) + (uint64_t)(decoder->text.end - decoder->text.at);
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes more = {0};

	declare_placeholders(decoder->text, packet->header.stream_class, count, &more);

	int verdict = nd_write_at(decoder->metadata, more.data, more.size, size, err)
			      ?: try_packets(decoder, file, packet, 1, err);
	return resize(decoder->metadata, size, err) ?: verdict;
}

/* Returns the verdict on a packet that failed to decode. */
static int explain_failure(const struct nd_decoder *decoder, int file,
			   const struct nd_found_packet *packet, struct nd_error *err)
{
	if (!declares_stream(decoder->text, packet->header.stream_class))
		return ND_UNDESCRIBED;

	int verdict = try_with_placeholders(decoder, file, packet, FEW_MISSING_EVENTS, err);
	if (verdict != ND_TORN)
		return verdict;
	return try_with_placeholders(decoder, file, packet, MAX_MISSING_EVENTS, err);
}

static int judge_batch(struct nd_decoder *decoder, int file, struct nd_found_packet *packets,
		       size_t count, struct nd_error *err)
{
	int verdict = decoder->state == ND_METADATA_USELESS
			      ? ND_UNDESCRIBED
			      : try_packets(decoder, file, packets, count, err);

	if (verdict < 0 || (verdict != ND_WHOLE && decoder->state == ND_METADATA_UNTRIED &&
			    try_metadata(decoder, err) < 0))
		return err->code;
	if (decoder->state == ND_METADATA_USELESS)
		verdict = ND_UNDESCRIBED;
	else if (verdict != ND_WHOLE && count > 1)
		return judge_batch(decoder, file, packets, count / 2, err)
			       ?: judge_batch(decoder, file, packets + count / 2, count - count / 2,
					      err);
	else if (verdict != ND_WHOLE)
		verdict = explain_failure(decoder, file, packets, err);
	if (verdict < 0)
		return verdict;
	for (size_t i = 0; i < count; i++)
		packets[i].verdict = verdict;
	if (packets->open && verdict == ND_WHOLE)
		packets->header.end = decoder->result->last_time;
	return 0;
}

int nd_decoder_judge(struct nd_decoder *decoder, int file, struct nd_found_packet *packets,
		     size_t count, struct nd_error *err)
{
	for (size_t first = 0, end; first < count; first = end) {
		uint64_t size = nd_found_packet_least_extent(&packets[first]);

		for (end = first + 1;
		     end < count && !packets[first].open && !packets[end].open && size < BATCH_SIZE;
		     end++)
			size += nd_found_packet_least_extent(&packets[end]);
		if (judge_batch(decoder, file, packets + first, end - first, err) < 0)
			return err->code;
	}
	return 0;
}
