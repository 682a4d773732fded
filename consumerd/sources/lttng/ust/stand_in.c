/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/ust/stand_in.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/directory.h"
#include "common/socket.h"
#include "consumerd/engine/placement/memory.h"
#include "consumerd/sources/lttng/ust/library.h"

#include <errno.h>
#include <fcntl.h>
#include <lttng/ust-ctl.h>
#include <string.h>

enum {
	TYPE_PER_CHANNEL = 2 /* which the header of 2.13 lacks */
};

struct stand_in {
	struct cds_list_head link;
	struct nd_ust_shape shape;
	struct lttng_ust_ctl_consumer_channel *channel;
	int *fds;
	unsigned count;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* a leaf, over both lists */
static CDS_LIST_HEAD(shapes);
static CDS_LIST_HEAD(prepared);

struct nd_ust_shape nd_ust_shape_of(const struct nd_channel_settings *settings)
{
	struct nd_ust_shape shape = {settings->packet_size,  settings->packet_count,
				     settings->read_period,  settings->blocking_timeout_us,
				     settings->stream_class, settings->overwrite,
				     settings->per_channel,  {0}};

	memcpy(shape.trace_uuid, settings->trace_uuid, ND_UUID_SIZE);
	return shape;
}

unsigned nd_ust_ring_count(bool per_channel)
{
	return per_channel ? 1 : (unsigned)lttng_ust_ctl_get_nr_stream_per_channel();
}

/* The switch timer is left to the drain threads: the library's own thread is not pinned. Its read
 * timer has to be passed on, as that is also what stops writers from signalling. */
int nd_ust_create_channel(struct lttng_ust_ctl_consumer_channel **channel,
			  const struct nd_ust_shape *shape, bool on_demand, const int *fds,
			  struct nd_error *err)
{
	struct lttng_ust_ctl_consumer_channel_attr attributes = {
		.type = shape->per_channel ? TYPE_PER_CHANNEL : LTTNG_UST_ABI_CHAN_PER_CPU,
		.subbuf_size = shape->packet_size,
		.num_subbuf = shape->packet_count,
		.overwrite = (int)shape->overwrite,
		.read_timer_interval = (unsigned)(shape->read_period / ND_MICROSECOND),
		.output = LTTNG_UST_ABI_MMAP,
		.chan_id = shape->stream_class,
		.blocking_timeout = shape->blocking_timeout_us,
	};

	memcpy(attributes.uuid, shape->trace_uuid, ND_UUID_SIZE);
	nd_ust_library_complete(&attributes, on_demand);
	errno = 0;
	*channel = lttng_ust_ctl_create_channel(&attributes, fds,
						(int)nd_ust_ring_count(shape->per_channel));
	return *channel
		       ? 0
		       : nd_fail(err, -(errno ?: EINVAL), "liblttng-ust-ctl cannot make its rings");
}

static void free_stand_in(struct stand_in *stand_in)
{
	if (stand_in->channel)
		lttng_ust_ctl_destroy_channel(stand_in->channel);
	while (stand_in->count > 0)
		close(stand_in->fds[--stand_in->count]);
	free(stand_in->fds);
	free(stand_in);
}

/* The library writes from each descriptor's offset, so each is opened anew. */
static int fill(struct stand_in *stand_in, struct nd_error *err)
{
	const unsigned count = nd_ust_ring_count(stand_in->shape.per_channel);
	ND_CLEANUP(nd_closep) int file = nd_memory_new_file("numadrain-stand-in", 0);

	stand_in->fds = calloc(count, sizeof(int));
	if (file < 0 || !stand_in->fds)
		return nd_fail(err, file < 0 ? file : -ENOMEM, "making a file for the library");
	for (; stand_in->count < count; stand_in->count++) {
		stand_in->fds[stand_in->count] =
			open(nd_fd_path(file, "").text, O_RDWR | O_CLOEXEC);
		if (stand_in->fds[stand_in->count] < 0)
			return nd_fail(err, -errno, "opening a file for the library");
	}
	if (nd_ust_create_channel(&stand_in->channel, &stand_in->shape, true, stand_in->fds, err) <
	    0)
		return err->code;
	fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, lseek(file, 0, SEEK_END));
	return 0;
}

static struct stand_in *make(const struct nd_ust_shape *shape, struct nd_error *err)
{
	struct stand_in *stand_in = malloc(sizeof(*stand_in));

	if (!stand_in) {
		nd_fail(err, -ENOMEM, "making a file for the library");
		return NULL;
	}
	*stand_in = (struct stand_in){.shape = *shape};
	if (fill(stand_in, err) == 0)
		return stand_in;
	free_stand_in(stand_in);
	return NULL;
}

/* NULL for `shape` takes any. */
static struct stand_in *take_prepared(const struct nd_ust_shape *shape)
{
	struct stand_in *stand_in, *found = NULL;

	pthread_mutex_lock(&lock);
	cds_list_for_each_entry(stand_in, &prepared, link)
		if (!shape || memcmp(&stand_in->shape, shape, sizeof(*shape)) == 0) {
			found = stand_in;
			cds_list_del(&found->link);
			break;
		}
	pthread_mutex_unlock(&lock);
	return found;
}

int nd_ust_stand_in_take(struct lttng_ust_ctl_consumer_channel **channel,
			 const struct nd_ust_shape *shape, int **fds, struct nd_error *err)
{
	ND_CLEANUP(nd_freep)
	struct stand_in *stand_in = take_prepared(shape) ?: make(shape, err);

	if (!stand_in)
		return err->code;
	*channel = stand_in->channel;
	*fds = stand_in->fds;
	return 0;
}

/* The keeper holds only the read end, or the pipe could never hang up. */
int nd_ust_replace_pipe(int pipe, int read_end, int write_end, struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int writer = open(nd_fd_path(pipe, "").text, O_WRONLY | O_NONBLOCK | O_CLOEXEC);

	if (writer < 0 || dup3(pipe, read_end, O_CLOEXEC) < 0 ||
	    dup3(writer, write_end, O_CLOEXEC) < 0)
		return nd_fail(err, -errno, "opening a ring's pipe");
	return 0;
}

void nd_ust_shapes_add(struct nd_ust_shape_entry *entry)
{
	pthread_mutex_lock(&lock);
	cds_list_add_tail(&entry->link, &shapes);
	pthread_mutex_unlock(&lock);
}

void nd_ust_shapes_remove(struct nd_ust_shape_entry *entry)
{
	pthread_mutex_lock(&lock);
	if (entry->link.next)
		cds_list_del(&entry->link);
	pthread_mutex_unlock(&lock);
}

/* Their number goes first. */
int nd_ust_shapes_send(int socket, struct nd_error *err)
{
	const struct nd_ust_shape_entry *entry;
	uint64_t count = 0, copied = 0;

	pthread_mutex_lock(&lock);
	cds_list_for_each_entry(entry, &shapes, link)
		count++;

	ND_CLEANUP(nd_freep) struct nd_ust_shape *all = calloc(count + 1, sizeof(*all));
	cds_list_for_each_entry(entry, &shapes, link)
		if (all)
			all[copied++] = entry->shape;
	pthread_mutex_unlock(&lock);
	return nd_socket_send(socket, &copied, sizeof(copied), err)
		       ?: nd_socket_send(socket, all, copied * sizeof(*all), err);
}

int nd_ust_stand_ins_prepare(int socket, struct nd_error *err)
{
	struct nd_ust_shape shape;
	uint64_t count;

	if (nd_socket_receive(socket, &count, sizeof(count), err) < 0)
		return err->code;
	for (; count > 0; count--) {
		if (nd_socket_receive(socket, &shape, sizeof(shape), err) < 0)
			return err->code;

		struct stand_in *stand_in = make(&shape, err);
		if (!stand_in)
			return err->code;
		pthread_mutex_lock(&lock);
		cds_list_add_tail(&stand_in->link, &prepared);
		pthread_mutex_unlock(&lock);
	}
	return 0;
}

void nd_ust_stand_ins_drop(void)
{
	for (struct stand_in *stand_in; (stand_in = take_prepared(NULL));)
		free_stand_in(stand_in);
}
