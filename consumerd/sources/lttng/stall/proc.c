/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stall/proc.h"

#include "common/cleanup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define FIRST_PID_NAMESPACE 0xEFFFFFFCU /* its inode, which the kernel fixes */

enum {
	MAX_LISTINGS = 16
};

int nd_proc_open(struct nd_thread_id id, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", id.process, id.thread, name);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

int nd_proc_read(struct nd_thread_id id, const char *name, struct nd_proc_text *text)
{
	ND_CLEANUP(nd_closep) int fd = nd_proc_open(id, name);

	text->text[0] = '\0';
	if (fd < 0)
		return fd;

	ssize_t size = read(fd, text->text, sizeof(text->text) - 1);
	if (size < 0)
		return -errno;
	text->text[size] = '\0';
	return 0;
}

void *nd_grow_by_one(void *items, size_t count, size_t item_size)
{
	bool is_full = (count & (count - 1)) == 0;

	return is_full ? reallocarray(items, count ? 2 * count : 1, item_size) : items;
}

static int by_number(const void *left, const void *right)
{
	return *(const pid_t *)left - *(const pid_t *)right;
}

static void close_folder(DIR **folder)
{
	if (*folder)
		closedir(*folder);
}

/* Adds the numbers that `pids` lacks, and keeps it sorted. */
static int list_numbers(const char *path, struct nd_pids *pids)
{
	ND_CLEANUP(close_folder) DIR *folder = opendir(path);
	size_t known = pids->count;

	if (!folder)
		return -errno;
	for (const struct dirent *entry; errno = 0, (entry = readdir(folder));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid <= 0 ||
		    (known > 0 && bsearch(&pid, pids->items, known, sizeof(pid), by_number)))
			continue;

		pid_t *items = nd_grow_by_one(pids->items, pids->count, sizeof(pid));
		if (!items)
			return -ENOMEM;
		pids->items = items;
		items[pids->count++] = pid;
	}
	if (errno != 0)
		return -errno;
	if (pids->count > 0)
		qsort(pids->items, pids->count, sizeof(pid_t), by_number);
	return 0;
}

int nd_proc_list_processes(struct nd_pids *pids)
{
	return list_numbers("/proc", pids);
}

/* A listing can skip a thread when another exits under it, so this repeats until one adds none. */
int nd_proc_list_threads(pid_t process, struct nd_pids *pids)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/task", process);
	for (unsigned listing = 0; listing < MAX_LISTINGS; listing++) {
		size_t known = pids->count;
		int r = list_numbers(path, pids);

		if (r < 0 || pids->count == known)
			return r;
	}
	return 0;
}

bool nd_proc_is_of_whole_machine(void)
{
	struct stat ours;

	return stat("/proc/self/ns/pid", &ours) < 0 || ours.st_ino == FIRST_PID_NAMESPACE;
}

bool nd_proc_says_gone(int code)
{
	return code == -ENOENT || code == -ESRCH;
}

const char *nd_proc_status_value(const struct nd_proc_text *status, const char *key)
{
	char start[32];
	int length = snprintf(start, sizeof(start), "\n%s:", key);
	const char *line = strstr(status->text, start);

	return line ? line + length : "";
}
