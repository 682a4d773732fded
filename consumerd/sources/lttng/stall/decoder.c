/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stall/decoder.h"

#include "common/child.h"
#include "common/cleanup.h"
#include "common/temporary.h"
#include "consumerd/sources/lttng/ust/requester.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* The library reads only folders. This one has links to the decoder's descriptors, and no data. */
static int make_folder(struct nd_temporary *folder, struct nd_error *err)
{
	static const struct {
		const char *name;
		int fd;
	} links[] = {{"metadata", ND_DECODER_METADATA}, {"packet", ND_DECODER_PACKETS}};
	char target[32];

	if (nd_temporary_make(folder, nd_temporary_place("/dev/shm"), err) < 0)
		return err->code;
	if (fchmod(folder->folder, 0755) < 0)
		return nd_fail(err, -errno, "opening %s", folder->path);
	for (size_t i = 0; i < ND_ARRAY_SIZE(links); i++) {
		snprintf(target, sizeof(target), "/proc/self/fd/%d", links[i].fd);
		if (symlinkat(target, folder->folder, links[i].name) < 0)
			return nd_fail(err, -errno, "making a link in %s", folder->path);
	}
	return 0;
}

static int file_of(const struct iovec *parts, size_t count, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int fd = memfd_create("decoder", MFD_CLOEXEC);
	size_t size = 0;

	for (size_t i = 0; i < count; i++)
		size += parts[i].iov_len;
	errno = fd < 0 ? errno : ENOSPC;
	if (fd < 0 || writev(fd, parts, (int)count) != (ssize_t)size)
		return nd_fail(err, -errno, "copying it for the decoder");
	return nd_take_fd(&fd);
}

/* The child's answer is no more to be trusted than the packets. */
static int read_answer(int file, int status, size_t count, struct nd_decoding *result)
{
	struct nd_error *err = &result->error;

	if (pread(file, result, sizeof(*result), 0) != sizeof(*result) || result->whole > count)
		*result = (struct nd_decoding){0};
	err->text[sizeof(err->text) - 1] = '\0';
	if (result->whole == count)
		return err->code = 0;
	if (err->code != 0)
		return err->code = -EBADMSG;
	if (status == -ETIMEDOUT)
		return nd_reject(err, -ETIMEDOUT, "the decoder did not answer");
	return nd_reject(err, -EBADMSG, "the decoder ended without an answer");
}

static int run_decoder(const struct nd_decoder_input *input, struct iovec text,
		       struct nd_decoding *result)
{
	struct nd_error *err = &result->error;
	ND_CLEANUP(nd_temporary_remove) struct nd_temporary folder = {0};
	ND_CLEANUP(nd_closep) int answer = file_of(NULL, 0, err);
	ND_CLEANUP(nd_closep) int metadata = file_of(&text, 1, err);
	ND_CLEANUP(nd_closep) int packets = file_of(input->packets, input->count, err);
	struct nd_child child;

	if (answer < 0 || metadata < 0 || packets < 0 || make_folder(&folder, err) < 0)
		return err->code;

	const int given[] = {answer, folder.folder, metadata, packets};
	if (nd_child_spawn_self(&child, ND_DECODER_COMMAND, given, ND_ARRAY_SIZE(given), err) < 0)
		return nd_wrap(err, "the decoder");

	int status = nd_child_wait(&child, MIN(input->deadline, nd_now() + ND_DECODER_TIMEOUT));
	return read_answer(answer, status, input->count, result);
}

/* Does nothing more with text of the size that was `tried` last. */
static int decode_with_cached_text(const struct nd_decoder_input *input, size_t *tried,
				   struct nd_decoding *result)
{
	size_t size;
	ND_CLEANUP(nd_freep) char *text = nd_metadata_cache_copy_text(input->metadata, &size);

	if (!text)
		return nd_fail(&result->error, -ENOMEM, "copying its metadata");
	if (size == *tried)
		return result->error.code;
	*tried = size;
	return run_decoder(input, (struct iovec){text, size}, result);
}

/* The cache usually describes these events already, and then nothing waits for the daemon. */
int nd_decode_packets(const struct nd_decoder_input *input, struct nd_decoding *result)
{
	struct nd_error ignored; /* it has then sent all that it will */
	size_t tried = 0;

	result->whole = 0;
	nd_reject(&result->error, -ENODATA, "its trace has no metadata");
	if (decode_with_cached_text(input, &tried, result) == 0 || nd_now() >= input->deadline)
		return result->error.code;
	nd_requester_refresh_now(input->requester, input->metadata, &ignored);
	return decode_with_cached_text(input, &tried, result);
}
