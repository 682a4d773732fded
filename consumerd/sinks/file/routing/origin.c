/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sinks/file/routing/origin.h"

#include "common/cleanup.h"
#include "common/directory.h"
#include "common/file.h"
#include "common/text.h"
#include "consumerd/sinks/file/routing/layout.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define VERSION_1 "numadrain-origin 1\n"
#define VERSION_2 "numadrain-origin 2\n"

enum {
	MAX_SIZE = PATH_MAX + 2 * MAX_HANDLE_SZ + 128
};

union handle {
	struct file_handle head;
	char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
};

static bool identify(int folder, struct nd_folder_id *id)
{
	union handle handle = {.head.handle_bytes = MAX_HANDLE_SZ};
	struct statvfs system;
	struct stat status;
	int mount;

	if (fstat(folder, &status) < 0 || fstatvfs(folder, &system) < 0)
		return false;
	*id = (struct nd_folder_id){
		.file_system = system.f_fsid, .inode = status.st_ino, .owner = status.st_uid};
	if (name_to_handle_at(folder, "", &handle.head, &mount, AT_EMPTY_PATH) == 0) {
		id->handle_type = handle.head.handle_type;
		id->handle_size = handle.head.handle_bytes;
		memcpy(id->handle, handle.head.f_handle, id->handle_size);
	}
	return true;
}

void nd_origin_write(int routed_folder, int trace_folder, mode_t mode)
{
	struct nd_path_text path = nd_directory_path(trace_folder);
	char hex[2 * MAX_HANDLE_SZ + 1] = "";
	struct nd_folder_id id;

	if (!*path.text || !identify(trace_folder, &id))
		return;
	for (size_t i = 0; i < id.handle_size; i++)
		snprintf(hex + 2 * i, 3, "%02x", id.handle[i]);

	ND_CLEANUP(nd_closep)
	int fd = openat(routed_folder, ND_ORIGIN_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			mode);
	if (fd >= 0 &&
	    dprintf(fd, VERSION_2 "%" PRIx64 " %" PRIx64 " %" PRIx64 " %x %s\n%s", id.file_system,
		    id.inode, id.owner, (unsigned)id.handle_type, hex, path.text) < 0)
		unlinkat(routed_folder, ND_ORIGIN_FILE, 0);
}

static bool take_number(char **text, uint64_t *number)
{
	const char *start = *text;

	*number = strtoull(start, text, 16);
	return *text > start && *(*text)++ == ' ';
}

/* Returns where the next line starts, or NULL. */
static char *parse_id(char *text, struct nd_folder_id *id)
{
	uint64_t type;

	if (!take_number(&text, &id->file_system) || !take_number(&text, &id->inode) ||
	    !take_number(&text, &id->owner) || !take_number(&text, &type))
		return NULL;
	id->handle_type = (int)type;
	for (; strspn(text, "0123456789abcdef") >= 2 && id->handle_size < MAX_HANDLE_SZ; text += 2)
		id->handle[id->handle_size++] =
			(unsigned char)strtoul((char[]){text[0], text[1], '\0'}, NULL, 16);
	return *text == '\n' ? text + 1 : NULL;
}

int nd_origin_read(int routed_folder, struct nd_origin *origin, struct nd_error *err)
{
	ND_CLEANUP(nd_closep)
	int file = nd_file_open_regular(routed_folder, ND_ORIGIN_FILE, O_RDONLY, NULL, err);
	char text[MAX_SIZE + 1] = "";
	struct stat status;
	ssize_t size;

	if (file < 0)
		return file;
	if (fstat(file, &status) < 0 || (size = read(file, text, MAX_SIZE)) < 0)
		return nd_fail(err, -errno, "reading " ND_ORIGIN_FILE);
	*origin = (struct nd_origin){.written = status.st_mtim,
				     .has_id = nd_starts_with(text, VERSION_2)};
	if (!origin->has_id && !nd_starts_with(text, VERSION_1))
		return nd_reject(err, -EPROTO, ND_ORIGIN_FILE " is of an unknown version");

	char *path = strchr(text, '\n') + 1;
	if (origin->has_id && !(path = parse_id(path, &origin->id)))
		return nd_reject(err, -EPROTO, ND_ORIGIN_FILE " is damaged");
	if (*path != '/' || strlen(text) != (size_t)size || strlen(path) >= PATH_MAX)
		return nd_reject(err, -EPROTO, ND_ORIGIN_FILE " holds no absolute path");
	stpcpy(origin->path, path);
	return 0;
}

bool nd_birth_time(int folder, const char *name, struct timespec *time)
{
	struct statx status;

	if (statx(folder, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_BTIME, &status) < 0 ||
	    !(status.stx_mask & STATX_BTIME) || status.stx_btime.tv_sec == 0)
		return false;
	*time = (struct timespec){status.stx_btime.tv_sec, status.stx_btime.tv_nsec};
	return true;
}

/* A handle also tells a folder from a later one with the same inode number. The file system's ID is
 * only a second choice, as that of XFS changes with the number of its device. */
bool nd_origin_is(const struct nd_origin *origin, int folder)
{
	const struct nd_folder_id *then = &origin->id;
	struct nd_folder_id now;
	struct timespec born;

	if (!origin->has_id)
		return nd_birth_time(folder, "", &born) && !nd_is_before(origin->written, born);
	if (!identify(folder, &now) || now.inode != then->inode ||
	    now.handle_size != then->handle_size)
		return false;
	return now.handle_size > 0 ? memcmp(now.handle, then->handle, now.handle_size) == 0
				   : now.file_system == then->file_system;
}

int nd_origin_open(const struct nd_origin *origin, int neighbour)
{
	union handle handle = {.head = {.handle_bytes = origin->id.handle_size,
					.handle_type = origin->id.handle_type}};

	if (origin->id.handle_size == 0)
		return -EOPNOTSUPP;
	memcpy(handle.head.f_handle, origin->id.handle, origin->id.handle_size);

	int folder = open_by_handle_at(neighbour, &handle.head, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return folder < 0 ? -errno : folder;
}
