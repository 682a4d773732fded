/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/sidecar/ending.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/file.h"
#include "common/json.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#define VERSION_KEY "numadrain_ended"

enum {
	VERSION = 1,
	MAX_HEADING = 512,
};

static struct nd_path_text name_of(const char *stream, const char *suffix)
{
	struct nd_path_text name;

	snprintf(name.text, sizeof(name.text), ".%s%s", stream, suffix);
	return name;
}

int nd_ending_read(int folder, const char *stream, struct nd_ending *ending, struct nd_error *err)
{
	const struct nd_path_text name = name_of(stream, ND_ENDING_SUFFIX);
	ND_CLEANUP(nd_closep) int fd = nd_file_open_regular(folder, name.text, O_RDONLY, NULL, err);
	char line[MAX_HEADING + 1] = "";

	if (fd < 0)
		return fd;
	if (read(fd, line, MAX_HEADING) < 0)
		return nd_fail(err, -errno, "reading %s", name.text);
	*strchrnul(line, '\n') = '\0';

	ND_CLEANUP(nd_json_putp) json_object *heading = json_tokener_parse(line);
	json_object *time = json_object_object_get(heading, "last_packet_end");
	const char *how = json_object_get_string(json_object_object_get(heading, "ended"));
	int version = json_object_get_int(json_object_object_get(heading, VERSION_KEY));

	if (version > VERSION)
		return nd_reject(err, -EPROTONOSUPPORT, "%s is of a later version, %d", name.text,
				 version);
	if (version != VERSION || !how || !json_object_is_type(time, json_type_int))
		return nd_reject(err, -EBADMSG, "%s is damaged", name.text);
	*ending = (struct nd_ending){strcmp(how, "in_order") != 0, json_object_get_uint64(time)};
	return 0;
}

/* It may have been swapped for a hard link to somebody else's file. */
static int open_to_overwrite(int folder, const char *name, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int fd = nd_file_open_regular(folder, name, O_RDWR, NULL, err);
	struct stat status;

	if (fd >= 0 && (fstat(fd, &status) < 0 || status.st_nlink != 1))
		return nd_reject(err, -EMLINK, "%s has other names", name);
	return nd_take_fd(&fd);
}

static int take_over_mark(int folder, const char *stream, const char *name)
{
	const struct nd_path_text mark = name_of(stream, ND_MARK_SUFFIX);
	struct nd_error ignored; /* a new file will do */
	ND_CLEANUP(nd_closep) int fd = open_to_overwrite(folder, mark.text, &ignored);

	return fd < 0 || renameat(folder, mark.text, folder, name) < 0 ? -1 : nd_take_fd(&fd);
}

int nd_ending_write(int folder, const char *stream, const struct nd_ending *ending,
		    const char *entries, mode_t mode, struct nd_error *err)
{
	const struct nd_path_text name = name_of(stream, ND_ENDING_SUFFIX);
	ND_CLEANUP(nd_freep) char *text = NULL;
	uint64_t size = 0;

	if (asprintf(&text,
		     "{\"" VERSION_KEY "\":%d,\"ended\":\"%s\",\"last_packet_end\":%" PRIu64
		     "}\n%s",
		     VERSION, ending->cut ? "cut" : "in_order", ending->last_time, entries) < 0) {
		text = NULL;
		return nd_fail(err, -ENOMEM, "writing %s", name.text);
	}

	ND_CLEANUP(nd_closep) int fd = take_over_mark(folder, stream, name.text);
	bool is_new = fd < 0;
	if (is_new)
		fd = nd_directory_replace_file(folder, name.text, mode, err);
	if (fd < 0)
		return fd;

	int r = nd_file_append(fd, &size, text, strlen(text), name.text, err);
	if (r == 0 && ftruncate(fd, (off_t)size) < 0)
		r = nd_fail(err, -errno, "writing %s", name.text);
	/* Without its ending, the stream keeps the mark that tells of a cut. */
	if (r < 0 && !is_new)
		renameat(folder, name.text, folder, name_of(stream, ND_MARK_SUFFIX).text);
	else if (is_new)
		unlinkat(folder, r < 0 ? name.text : name_of(stream, ND_MARK_SUFFIX).text, 0);
	return r;
}

int nd_ending_mark_cut(int folder, const char *stream, struct nd_error *err)
{
	static const char in_order[] = "\"in_order\"", cut[] = "\"cut\"     ";
	const struct nd_path_text name = name_of(stream, ND_ENDING_SUFFIX);
	ND_CLEANUP(nd_closep) int fd = open_to_overwrite(folder, name.text, err);
	char line[MAX_HEADING + 1] = "";

	if (fd >= 0 && read(fd, line, MAX_HEADING) > 0) {
		const char *word = strstr(line, in_order);

		if (!word || pwrite(fd, cut, strlen(cut), word - line) == (ssize_t)strlen(cut))
			return 0;
	}
	return unlinkat(folder, name.text, 0) < 0 ? nd_fail(err, -errno, "removing %s", name.text)
						  : 0;
}

/* A read lock, as ftrace's streams share a file. Where there are no locks, nobody sees a writer. */
void nd_announce_writer(int data)
{
	fcntl(data, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK});
}

bool nd_has_writer(int data)
{
	struct flock lock = {.l_type = F_WRLCK};

	return fcntl(data, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
