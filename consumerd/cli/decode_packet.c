/* SPDX-License-Identifier: GPL-2.0-only */
/* The process in which packets are decoded: the far end of stall/decoder.h. */
#include "common/child.h"
#include "consumerd/cli/commands.h"
#include "consumerd/decode/graph.h"
#include "consumerd/sources/lttng/stall/decoder.h"
#include "consumerd/tools/recover/survey/message_time.h"

#include <errno.h>
#include <grp.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	NOBODY = 65534
};

/* The bytes are any traced program's. A user namespace may have no other user to become. */
static int give_up_privileges(struct nd_error *err)
{
	if (geteuid() != 0)
		return 0;
	setgroups(0, NULL);
	if ((setgid(NOBODY) < 0 || setuid(NOBODY) < 0) && errno != EINVAL && errno != EPERM)
		return nd_fail(err, -errno, "giving up root");
	return 0;
}

/* Readers stop at a time that goes backwards, which the source alone does not mind. */
static int read_packet(struct nd_graph *graph, struct nd_decoding *answer)
{
	struct nd_error *err = &answer->error;
	uint64_t last_time = 0, events = 0;
	const bt_message *message;
	int r;

	while ((r = nd_graph_next(graph, 0, &message, err)) > 0) {
		const bt_clock_snapshot *time = nd_message_time(message);

		if (!time)
			continue;
		if (bt_clock_snapshot_get_value(time) < last_time)
			return nd_reject(err, -EBADMSG, "its times go backwards");
		if (bt_message_get_type(message) == BT_MESSAGE_TYPE_PACKET_END) {
			answer->events[answer->whole++] = events;
			answer->last_time = last_time;
			return 0;
		}
		events += bt_message_get_type(message) == BT_MESSAGE_TYPE_EVENT;
		last_time = bt_clock_snapshot_get_value(time);
	}
	return r < 0 && r != -EAGAIN ? r : nd_reject(err, -EBADMSG, "it has no end");
}

static bool tell(const struct nd_decoding *answer)
{
	return pwrite(STDOUT_FILENO, answer, sizeof(*answer), 0) == sizeof(*answer);
}

int nd_command_decode_packet(void)
{
	struct nd_decoding answer = {0};
	struct nd_graph *graph = NULL;
	struct stat packets;
	char folder[32];

	if (fstat(ND_DECODER_PACKETS, &packets) < 0)
		return ND_EXIT_USAGE;
	snprintf(folder, sizeof(folder), "/proc/self/fd/%d", ND_DECODER_FOLDER);
	if (give_up_privileges(&answer.error) == 0) {
		nd_child_confine(STDIN_FILENO, ND_DECODER_TIMEOUT, (uint64_t)packets.st_size);
		graph = nd_graph_open_folders((char *[]){folder}, 1, &answer.error);
	}
	/* The next packet may be the end of this process. */
	while (graph && answer.whole < ND_DECODER_MAX_PACKETS && read_packet(graph, &answer) == 0)
		tell(&answer);

	/* Somebody waits for the exit, so nothing is taken down first. */
	_exit(tell(&answer) ? ND_EXIT_DONE : ND_EXIT_FAILED);
}
