/* SPDX-License-Identifier: GPL-2.0-only */
/* The process in which a salvaged packet is decoded: the far end of stall/decoder.h. */
#include "consumerd/cli/commands.h"
#include "consumerd/reader/lttng/graph.h"
#include "consumerd/recover/message_time.h"
#include "consumerd/sources/lttng/stall/decoder.h"

#include <errno.h>
#include <grp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	NOBODY = 65534,
	CPU_SECONDS = 10,
};

/* The bytes are any traced program's. A user namespace may have no other user to become. */
static int give_up_privileges(struct nd_error *err)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_SECONDS, CPU_SECONDS});
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	if (geteuid() != 0)
		return 0;
	setgroups(0, NULL);
	if ((setgid(NOBODY) < 0 || setuid(NOBODY) < 0) && errno != EINVAL && errno != EPERM)
		return nd_fail(err, -errno, "giving up root");
	return 0;
}

/* Readers stop at a time that goes backwards, which the source alone does not mind. */
static int read_packet(struct nd_graph *graph, uint64_t *last_time, struct nd_error *err)
{
	const bt_message *message;
	int r;

	while ((r = nd_graph_next(graph, 0, &message, err)) > 0) {
		const bt_clock_snapshot *time = nd_message_time(message);

		if (!time)
			continue;
		if (bt_clock_snapshot_get_value(time) < *last_time)
			return nd_reject(err, -EBADMSG, "its times go backwards");
		if (bt_message_get_type(message) == BT_MESSAGE_TYPE_PACKET_END)
			return 0;
		*last_time = bt_clock_snapshot_get_value(time);
	}
	return r < 0 && r != -EAGAIN ? r : nd_reject(err, -EBADMSG, "it has no end");
}

int nd_command_decode_packet(void)
{
	struct nd_decoding answer = {0};
	struct nd_graph *graph = NULL;
	char folder[32];

	snprintf(folder, sizeof(folder), "/proc/self/fd/%d", ND_DECODER_FOLDER);
	if (give_up_privileges(&answer.error) == 0)
		graph = nd_graph_open_folders((char *[]){folder}, 1, &answer.error);
	if (graph)
		read_packet(graph, &answer.last_time, &answer.error);

	/* Somebody waits for the exit, so nothing is taken down first. */
	_exit(write(STDOUT_FILENO, &answer, sizeof(answer)) < 0 ? ND_EXIT_FAILED : ND_EXIT_DONE);
}
