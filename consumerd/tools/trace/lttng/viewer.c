/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/lttng/viewer.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "common/socket.h"
#include "common/text.h"
#include "common/units.h"
#include "consumerd/formats/ctf/metadata.h"

#include <endian.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>

#define DEFAULT_PORT "5344"
#define BYTES_PER_REQUEST ND_MIB

/* All integers are big-endian. */
#define WIRE __attribute__((packed))

enum {
	TIMEOUT_SECONDS = 30,
	MAJOR = 2,
	MINOR = 15, /* the first to which CTF 2 sessions are shown */
	FLAG_NEW_METADATA = 1,
};

enum command {
	CONNECT = 1,
	LIST_SESSIONS = 2,
	ATTACH_SESSION = 3,
	GET_NEXT_INDEX = 4,
	GET_PACKET = 5,
	GET_METADATA = 6,
	GET_NEW_STREAMS = 7,
	CREATE_SESSION = 8,
};

/* Beyond the first two, each command numbers its statuses in its own way. */
enum status {
	OK = 1,
	NOTHING_NEW = 2,
	ATTACH_ALREADY = 2,
	ATTACH_NOT_LIVE = 4,
	INDEX_ERROR = 4,
	INDEX_INACTIVE = 5,
};

struct WIRE status_and_count {
	uint32_t status, count;
};

struct address {
	char *relay;
	const char *port, *host, *session;
};

static int receive(struct nd_viewer *viewer, void *bytes, size_t size, struct nd_error *err)
{
	/* lttng-relayd holds back the second part of a reply until the first is acknowledged. */
	setsockopt(viewer->socket, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));

	int r = nd_socket_receive(viewer->socket, bytes, size, err);

	if (r == -EPIPE || r == -ECONNRESET)
		return nd_reject(err, r, "lttng-relayd hung up");
	return r;
}

static int ask(struct nd_viewer *viewer, enum command command, const void *request, size_t size,
	       void *reply, size_t reply_size, struct nd_error *err)
{
	struct WIRE {
		uint64_t size;
		uint32_t command, version;
		uint8_t body[32];
	} message = {.size = htobe64(size), .command = htobe32(command)};

	memcpy(message.body, request, size);

	int r = nd_socket_send(viewer->socket, &message,
			       sizeof(message) - sizeof(message.body) + size, err);
	return r < 0 ? r : receive(viewer, reply, reply_size, err);
}

static int receive_to_file(struct nd_viewer *viewer, uint64_t size, int fd, uint64_t *end,
			   struct nd_error *err)
{
	char bytes[64 * ND_KIB];

	for (size_t part; (part = MIN(size, sizeof(bytes))) > 0; size -= part)
		if (receive(viewer, bytes, part, err) < 0 ||
		    nd_file_append(fd, end, bytes, part, "a temporary file", err) < 0)
			return err->code;
	return 0;
}

static int receive_streams(struct nd_viewer *viewer, uint32_t count, nd_viewer_streams *streams,
			   struct nd_error *err)
{
	struct WIRE {
		uint64_t id, trace;
		uint32_t is_metadata;
		char path[4096], name[255];
	} wire;

	for (uint32_t i = 0; i < count; i++) {
		if (receive(viewer, &wire, sizeof(wire), err) < 0)
			return err->code;

		struct nd_viewer_stream *stream = nd_list_add(streams);
		*stream = (struct nd_viewer_stream){
			.id = be64toh(wire.id),
			.trace = be64toh(wire.trace),
			.is_metadata = wire.is_metadata,
			.is_of_process = memmem(wire.path, strnlen(wire.path, sizeof(wire.path)),
						"ust/pid/", strlen("ust/pid/")),
		};
		memcpy(stream->name, wire.name, sizeof(wire.name));
		if (!stream->is_metadata &&
		    (strchr(stream->name, '/') || !nd_ctf_is_stream_name(stream->name)))
			return nd_reject(err, -EPROTO, "'%s' cannot be a stream's name",
					 stream->name);
	}
	return 0;
}

/* Cuts up what follows the "//". */
static int parse_url(char *text, struct address *address, struct nd_error *err)
{
	address->relay = strsep(&text, "/");

	const char *word = strsep(&text, "/");
	address->host = strsep(&text, "/");
	address->session = text;
	if (!text || !*text || strcmp(word, "host") != 0)
		return nd_reject(err, -EINVAL, "expected net://RELAY[:PORT]/host/HOST/SESSION");

	text = address->relay;
	strsep(&text, ":");
	address->port = text ?: DEFAULT_PORT;
	return 0;
}

static int connect_to(const struct address *address, struct nd_error *err)
{
	const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	struct addrinfo *found;
	int r = getaddrinfo(address->relay, address->port, &hints, &found);

	if (r != 0)
		return nd_reject(err, -EHOSTUNREACH, "looking up %s: %s", address->relay,
				 gai_strerror(r));
	r = -1;
	for (const struct addrinfo *each = found; each && r < 0; each = each->ai_next) {
		ND_CLEANUP(nd_closep)
		int fd = socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

		nd_socket_set_timeout(fd, TIMEOUT_SECONDS);
		r = fd < 0 || connect(fd, each->ai_addr, each->ai_addrlen) < 0
			    ? nd_fail(err, -errno, "connecting to lttng-relayd")
			    : nd_take_fd(&fd);
	}
	freeaddrinfo(found);
	return r;
}

/* Returns the minor version that both speak. */
static int greet(struct nd_viewer *viewer, struct nd_error *err)
{
	struct WIRE {
		uint64_t id;
		uint32_t major, minor, type;
	} hello = {0, htobe32(MAJOR), htobe32(MINOR), htobe32(1)};
	uint32_t status;

	if (ask(viewer, CONNECT, &hello, sizeof(hello), &hello, sizeof(hello), err) < 0)
		return nd_wrap(err, "is that its live port?");
	if (be32toh(hello.major) != MAJOR)
		return nd_reject(err, -EPROTO,
				 "it does not answer as lttng-relayd's live port does");
	if (ask(viewer, CREATE_SESSION, "", 0, &status, sizeof(status), err) < 0)
		return err->code;
	return be32toh(status) == OK ? (int)MIN(be32toh(hello.minor), MINOR)
				     : nd_reject(err, -EPERM, "lttng-relayd refuses viewers");
}

/* Returns whether it is the one at `address`. From minor 15, names have lengths of their own. */
static int receive_session(struct nd_viewer *viewer, const struct address *address, int minor,
			   uint64_t *id, struct nd_error *err)
{
	struct WIRE {
		uint64_t id;
		uint32_t live_period, viewers, streams;
	} session;
	struct WIRE {
		uint32_t host_size, name_size, trace_format;
	} sizes = {htobe32(64), htobe32(255), 0};
	char host[PATH_MAX] = "", name[PATH_MAX] = "";

	if (receive(viewer, &session, sizeof(session), err) < 0 ||
	    (minor == MINOR && receive(viewer, &sizes, sizeof(sizes), err) < 0))
		return err->code;
	if (MAX(be32toh(sizes.host_size), be32toh(sizes.name_size)) >= PATH_MAX)
		return nd_reject(err, -EPROTO, "lttng-relayd sends an endless name");
	if (receive(viewer, host, be32toh(sizes.host_size), err) < 0 ||
	    receive(viewer, name, be32toh(sizes.name_size), err) < 0)
		return err->code;
	*id = session.id;
	return strcmp(host, address->host) == 0 && strcmp(name, address->session) == 0;
}

static int find_sessions(struct nd_viewer *viewer, const struct address *address, int minor,
			 struct nd_error *err)
{
	uint32_t count;

	if (ask(viewer, LIST_SESSIONS, "", 0, &count, sizeof(count), err) < 0)
		return err->code;
	for (uint32_t i = 0; i < be32toh(count); i++) {
		uint64_t id = 0;
		int r = receive_session(viewer, address, minor, &id, err);

		if (r < 0)
			return r;
		if (r > 0)
			*nd_list_add(&viewer->sessions) = id;
	}
	if (viewer->sessions.count > 0)
		return 0;
	return nd_reject(err, -ENOENT, "lttng-relayd has no session '%s' of the host '%s'",
			 address->session, address->host);
}

static int attach(struct nd_viewer *viewer, uint64_t session, nd_viewer_streams *streams,
		  struct nd_error *err)
{
	const struct WIRE {
		uint64_t session, unused;
		uint32_t from_now;
	} request = {session, 0, htobe32(2)};
	struct status_and_count reply;

	if (ask(viewer, ATTACH_SESSION, &request, sizeof(request), &reply, sizeof(reply), err) < 0)
		return err->code;
	switch (be32toh(reply.status)) {
	case OK:
		return receive_streams(viewer, be32toh(reply.count), streams, err);
	case ATTACH_ALREADY:
		return nd_reject(err, -EBUSY, "another viewer is attached to that session");
	case ATTACH_NOT_LIVE:
		return nd_reject(err, -EINVAL, "that session was not created with --live");
	default:
		return nd_reject(err, -ENOENT, "that session has ended");
	}
}

int nd_viewer_attach(struct nd_viewer *viewer, const char *url, nd_viewer_streams *streams,
		     struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *text = nd_allocated(strdup(strstr(url, "//") + 2));
	struct address address = {0};

	*viewer = (struct nd_viewer){.socket = -1};
	if (parse_url(text, &address, err) < 0 || (viewer->socket = connect_to(&address, err)) < 0)
		return err->code;

	const int minor = greet(viewer, err);
	if (minor < 0 || find_sessions(viewer, &address, minor, err) < 0)
		return err->code;
	for (ND_EACH(session, &viewer->sessions))
		if (attach(viewer, *session, streams, err) < 0)
			return err->code;
	return 0;
}

void nd_viewer_close(struct nd_viewer *viewer)
{
	nd_closep(&viewer->socket);
	free(viewer->sessions.items);
}

int nd_viewer_get_new_streams(struct nd_viewer *viewer, nd_viewer_streams *streams,
			      struct nd_error *err)
{
	struct status_and_count reply;

	for (size_t i = viewer->sessions.count; i-- > 0;) {
		uint64_t *session = &viewer->sessions.items[i];

		if (ask(viewer, GET_NEW_STREAMS, session, sizeof(*session), &reply, sizeof(reply),
			err) < 0)
			return err->code;

		const uint32_t status = be32toh(reply.status);
		if (status == OK && receive_streams(viewer, be32toh(reply.count), streams, err) < 0)
			return err->code;
		if (status != OK && status != NOTHING_NEW)
			*session = viewer->sessions.items[--viewer->sessions.count];
	}
	return 0;
}

int nd_viewer_get_index(struct nd_viewer *viewer, uint64_t stream, struct nd_viewer_index *index,
			struct nd_error *err)
{
	struct WIRE {
		uint64_t offset, packet_bits, content_bits, begin, end, discarded, stream_class;
		uint32_t status, flags;
	} reply;

	stream = htobe64(stream);
	if (ask(viewer, GET_NEXT_INDEX, &stream, sizeof(stream), &reply, sizeof(reply), err) < 0)
		return err->code;

	const uint32_t status = be32toh(reply.status);
	*index = (struct nd_viewer_index){
		.kind = status == OK		   ? ND_VIEWER_PACKET
			: status == NOTHING_NEW	   ? ND_VIEWER_NOT_YET
			: status == INDEX_INACTIVE ? ND_VIEWER_BEACON
			: status == INDEX_ERROR	   ? ND_VIEWER_FAILED
						   : ND_VIEWER_CLOSED,
		.offset = be64toh(reply.offset),
		.size = be64toh(reply.packet_bits) / 8,
		.end = be64toh(reply.end),
		.has_new_metadata = be32toh(reply.flags) & FLAG_NEW_METADATA,
	};
	return 0;
}

int nd_viewer_get_packet(struct nd_viewer *viewer, uint64_t stream,
			 const struct nd_viewer_index *index, int fd, uint64_t *end,
			 struct nd_error *err)
{
	for (uint64_t done = 0, part; (part = MIN(index->size - done, BYTES_PER_REQUEST)) > 0;
	     done += part) {
		const struct WIRE {
			uint64_t stream, offset;
			uint32_t size;
		} request = {htobe64(stream), htobe64(index->offset + done), htobe32(part)};
		struct WIRE {
			uint32_t status, size, flags;
		} reply;

		if (ask(viewer, GET_PACKET, &request, sizeof(request), &reply, sizeof(reply), err) <
		    0)
			return err->code;
		if (be32toh(reply.status) != OK)
			return 0;
		if (reply.size != request.size)
			return nd_reject(err, -EPROTO, "lttng-relayd sends part of a packet");
		if (receive_to_file(viewer, part, fd, end, err) < 0)
			return err->code;
	}
	return 1;
}

int nd_viewer_get_metadata(struct nd_viewer *viewer, uint64_t stream, int fd, uint64_t *end,
			   struct nd_error *err)
{
	struct WIRE {
		uint64_t size;
		uint32_t status;
	} reply;

	stream = htobe64(stream);
	while (ask(viewer, GET_METADATA, &stream, sizeof(stream), &reply, sizeof(reply), err) ==
	       0) {
		if (be32toh(reply.status) != OK || reply.size == 0)
			return be32toh(reply.status) <= NOTHING_NEW;
		if (receive_to_file(viewer, be64toh(reply.size), fd, end, err) < 0)
			break;
	}
	return err->code;
}
