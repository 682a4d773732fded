/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/follow/outlet.h"

#include "common/cleanup.h"
#include "consumerd/formats/dat/feed.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum {
	MAX_PAGES_PER_MESSAGE = 16
};

struct nd_outlet *nd_outlet_new(int socket, unsigned sender, size_t stream_count, size_t page_size)
{
	ND_CLEANUP(nd_closep) int own = fcntl(socket, F_DUPFD_CLOEXEC, 0);
	struct nd_outlet *outlet =
		own < 0 ? NULL : calloc(1, sizeof(*outlet) + stream_count * sizeof(*outlet->gaps));
	int size = 0;

	getsockopt(socket, SOL_SOCKET, SO_SNDBUF, &size, &(socklen_t){sizeof(size)});
	if (outlet)
		*outlet = (struct nd_outlet){.socket = nd_take_fd(&own),
					     .sender = sender,
					     .page_size = page_size,
					     .limit = size / 4 * 3,
					     .stream_count = stream_count};
	return outlet;
}

void nd_outlet_free(struct nd_outlet *outlet)
{
	close(outlet->socket);
	free(outlet);
}

static bool send_parts(struct nd_outlet *outlet, struct iovec *parts, size_t count)
{
	const struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
	int queued;

	if (ioctl(outlet->socket, SIOCOUTQ, &queued) == 0 && queued > outlet->limit)
		return false;
	if (sendmsg(outlet->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
		return true;
	outlet->disconnected |= errno != EAGAIN && errno != ENOBUFS && errno != ENOMEM;
	return false;
}

static bool send_message(struct nd_outlet *outlet, struct nd_feed_message message)
{
	return send_parts(outlet, &(struct iovec){&message, sizeof(message)}, 1);
}

/* Returns true if the gap has been sent, or there is none. */
static bool send_gap(struct nd_outlet *outlet, struct nd_pending_gap *gap)
{
	if (gap->any &&
	    send_message(outlet, (struct nd_feed_message){ND_FEED_GAP, gap->cpu, gap->begin,
							  gap->end, gap->lost, gap->missed}))
		*gap = (struct nd_pending_gap){0};
	return !gap->any;
}

static bool send_gaps(struct nd_outlet *outlet)
{
	for (size_t stream = 0; stream < outlet->stream_count; stream++)
		if (!send_gap(outlet, &outlet->gaps[stream]))
			return false;
	return true;
}

static struct nd_pending_gap *extend_gap(struct nd_outlet *outlet, size_t stream, unsigned cpu,
					 uint64_t begin, uint64_t end)
{
	struct nd_pending_gap *gap = &outlet->gaps[stream];

	if (!gap->any)
		*gap = (struct nd_pending_gap){.cpu = cpu, .any = true, .begin = begin};
	gap->end = end;
	return gap;
}

void nd_outlet_note_loss(struct nd_outlet *outlet, size_t stream, unsigned cpu,
			 const struct nd_loss *loss)
{
	struct nd_pending_gap *gap = extend_gap(outlet, stream, cpu, loss->begin, loss->end);

	if (__builtin_add_overflow(gap->lost, loss->count.events, &gap->lost))
		gap->lost = UINT64_MAX;
}

static const struct nd_page *page_at(const struct nd_outlet *outlet, const uint8_t *pages,
				     size_t index)
{
	return (const struct nd_page *)(pages + index * outlet->page_size);
}

static bool send_some_pages(struct nd_outlet *outlet, unsigned cpu, const uint8_t *pages,
			    size_t count)
{
	struct nd_feed_message message = {.kind = ND_FEED_PAGES, .source = cpu};
	struct iovec parts[1 + MAX_PAGES_PER_MESSAGE] = {{&message, sizeof(message)}};

	for (size_t i = 0; i < count; i++) {
		const struct nd_page *page = page_at(outlet, pages, i);

		parts[1 + i] = (struct iovec){(void *)page,
					      sizeof(*page) + ND_ROUND_UP(nd_page_length(page), 8)};
	}
	return send_parts(outlet, parts, 1 + count);
}

void nd_outlet_send_pages(struct nd_outlet *outlet, size_t stream, unsigned cpu,
			  const uint8_t *pages, size_t count)
{
	size_t most =
		MIN(MAX(ND_FEED_MAX_PAGE_BYTES / outlet->page_size, 1), MAX_PAGES_PER_MESSAGE);
	size_t sent = 0;

	if (outlet->disconnected)
		return;
	while (sent < count && send_gap(outlet, &outlet->gaps[stream]) &&
	       send_some_pages(outlet, cpu, pages + sent * outlet->page_size,
			       MIN(count - sent, most)))
		sent += MIN(count - sent, most);

	for (; sent < count; sent++) {
		const struct nd_page_survey survey =
			nd_page_survey(page_at(outlet, pages, sent), outlet->page_size, UINT_MAX);

		if (survey.events > 0)
			extend_gap(outlet, stream, cpu, survey.first, survey.last)->missed +=
				survey.events;
	}
}

void nd_outlet_send_watermark(struct nd_outlet *outlet, uint64_t time)
{
	if (send_gaps(outlet))
		send_message(outlet, (struct nd_feed_message){.kind = ND_FEED_WATERMARK,
							      .source = outlet->sender,
							      .end = time});
}

void nd_outlet_send_end(struct nd_outlet *outlet)
{
	outlet->limit = INT_MAX;
	if (send_gaps(outlet))
		send_message(outlet, (struct nd_feed_message){.kind = ND_FEED_END,
							      .source = outlet->sender});
}
