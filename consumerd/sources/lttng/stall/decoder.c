/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stall/decoder.h"

#include "common/cleanup.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum {
	PATIENCE_MS = 10000
};

/* The library reads only folders. This one has links to the decoder's descriptors, and no data. */
struct folder {
	char path[PATH_MAX];
	int fd;
};

static const struct {
	const char *name;
	int fd;
} links[] = {{"metadata", ND_DECODER_METADATA}, {"packet", ND_DECODER_PACKET}};

static void remove_folder(struct folder *folder)
{
	for (size_t i = 0; folder->fd >= 0 && i < ND_ARRAY_SIZE(links); i++)
		unlinkat(folder->fd, links[i].name, 0);
	nd_closep(&folder->fd);
	if (*folder->path)
		rmdir(folder->path);
}

/* Arranging the decoder's descriptors must not overwrite one that is yet to be arranged. */
static int out_of_the_way(int fd)
{
	ND_CLEANUP(nd_closep) int low = fd;

	return fd < 0 ? fd : fcntl(low, F_DUPFD_CLOEXEC, ND_DECODER_DESCRIPTORS);
}

static int make_folder(struct folder *folder, struct nd_error *err)
{
	const char *parent = getenv("TMPDIR");
	char target[32];

	parent = parent && *parent ? parent : "/dev/shm";
	snprintf(folder->path, sizeof(folder->path), "%s/numadrain-XXXXXX", parent);
	if (!mkdtemp(folder->path)) {
		*folder->path = '\0';
		return nd_fail(err, -errno, "making a folder in %s", parent);
	}
	folder->fd =
		out_of_the_way(open(folder->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
	if (folder->fd < 0 || fchmod(folder->fd, 0755) < 0)
		return nd_fail(err, -errno, "opening %s", folder->path);
	for (size_t i = 0; i < ND_ARRAY_SIZE(links); i++) {
		snprintf(target, sizeof(target), "/proc/self/fd/%d", links[i].fd);
		if (symlinkat(target, folder->fd, links[i].name) < 0)
			return nd_fail(err, -errno, "making a link in %s", folder->path);
	}
	return 0;
}

static int file_of(struct iovec bytes, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int fd = out_of_the_way(memfd_create("salvage", MFD_CLOEXEC));

	errno = fd < 0 ? errno : ENOSPC;
	if (fd < 0 || writev(fd, &bytes, 1) != (ssize_t)bytes.iov_len)
		return nd_fail(err, -errno, "copying it for the decoder");
	return nd_take_fd(&fd);
}

/* `given` has the descriptors that it gets, by number; -1 for /dev/null. */
static pid_t spawn(const int given[ND_DECODER_DESCRIPTORS], struct nd_error *err)
{
	ND_CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
	char *arguments[] = {"numadrain", ND_DECODER_COMMAND, NULL};
	pid_t child = 0;
	int r = posix_spawn_file_actions_init(&actions);

	for (int fd = 0; r == 0 && fd < ND_DECODER_DESCRIPTORS; fd++)
		r = given[fd] >= 0 ? posix_spawn_file_actions_adddup2(&actions, given[fd], fd)
				   : posix_spawn_file_actions_addopen(&actions, fd, "/dev/null",
								      O_RDWR, 0);
	r = r ?: posix_spawn_file_actions_addclosefrom_np(&actions, ND_DECODER_DESCRIPTORS);
	r = r ?: posix_spawn(&child, "/proc/self/exe", &actions, NULL, arguments, environ);
	return r == 0 ? child : nd_fail(err, -r, "starting the decoder");
}

static int await_answer(pid_t child, int pipe, struct nd_decoding *answer, struct nd_error *err)
{
	struct pollfd ready = {.fd = pipe, .events = POLLIN};
	int r = 0;

	if (TEMP_FAILURE_RETRY(poll(&ready, 1, PATIENCE_MS)) <= 0) {
		kill(child, SIGKILL);
		r = nd_reject(err, -ETIMEDOUT, "the decoder did not answer");
	} else if (read(pipe, answer, sizeof(*answer)) != sizeof(*answer)) {
		r = nd_reject(err, -EBADMSG, "the decoder ended without an answer");
	} else if (answer->error.code != 0) {
		r = nd_reject(err, -EBADMSG, "%.*s", (int)sizeof(answer->error.text) - 1,
			      answer->error.text);
	}
	TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	return r;
}

int nd_decode_packet(struct iovec metadata, struct iovec packet, uint64_t *last_time,
		     struct nd_error *err)
{
	ND_CLEANUP(remove_folder) struct folder folder = {.fd = -1};
	ND_CLEANUP(nd_closep) int metadata_file = file_of(metadata, err);
	ND_CLEANUP(nd_closep) int packet_file = file_of(packet, err);
	struct nd_decoding answer = {0};
	int ends[2];

	if (metadata_file < 0 || packet_file < 0 || make_folder(&folder, err) < 0)
		return err->code;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return nd_fail(err, -errno, "starting the decoder");

	ND_CLEANUP(nd_closep) int pipe = ends[0];
	pid_t child = spawn((int[]){-1, ends[1], -1, folder.fd, metadata_file, packet_file}, err);
	close(ends[1]);
	if (child < 0 || await_answer(child, pipe, &answer, err) < 0)
		return err->code;
	*last_time = answer.last_time;
	return 0;
}
