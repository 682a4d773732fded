/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stall/proc.h"

#include "common/cleanup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define FIRST_PID_NAMESPACE 0xEFFFFFFCU	 /* its inode, which the kernel fixes */
#define PAGE_PRESENT (UINT64_C(1) << 63) /* in pagemap */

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

/* Takes `fd`, which may be a negative errno. Free `*text`, after a failure too. */
static int read_whole(int fd, char **text)
{
	size_t room = 0;

	if (fd < 0)
		return fd;

	FILE *file = fdopen(fd, "r");
	if (!file) {
		close(fd);
		return -ENOMEM;
	}
	errno = ENODATA;
	int r = getdelim(text, &room, '\0', file) < 0 || ferror(file) ? -errno : 0;
	fclose(file);
	return r;
}

/* What follows `key` at the start of a line, or "". */
static const char *value_of(const char *text, const char *key)
{
	for (const char *at = text; (at = strstr(at, key)); at++)
		if (at == text || at[-1] == '\n')
			return at + strlen(key);
	return "";
}

/* The list of groups, which comes before the signals, can be of any length. */
int nd_proc_read_status(struct nd_thread_id id, struct nd_proc_status *status)
{
	ND_CLEANUP(nd_freep) char *text = NULL;
	int r = read_whole(nd_proc_open(id, "status"), &text);

	if (r < 0)
		return r;
	if (sscanf(value_of(text, "Uid:"), "%u %u", &status->real, &status->effective) != 2 ||
	    sscanf(value_of(text, "TracerPid:"), "%d", &status->tracer) != 1 ||
	    sscanf(value_of(text, "SigBlk:"), "%" SCNx64, &status->blocked_signals) != 1)
		return -EBADMSG;
	return 0;
}

/* Takes `fd` likewise. The root's path is "", as is any without a version 2 hierarchy. */
static int read_cgroup(int fd, char path[static PATH_MAX])
{
	ND_CLEANUP(nd_freep) char *text = NULL;
	int r = read_whole(fd, &text);

	if (r < 0)
		return r;

	const char *value = value_of(text, "0::");
	int length = (int)strcspn(value, "\n");
	snprintf(path, PATH_MAX, "%.*s", length > 1 ? length : 0, value);
	return 0;
}

static int read_freeze_flag(const char *cgroup)
{
	static const char *const mounts[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/unified", NULL};

	for (const char *const *mount = mounts; *mount; mount++) {
		char path[PATH_MAX + 64], flag;

		snprintf(path, sizeof(path), "%s%s/cgroup.freeze", *mount, cgroup);
		ND_CLEANUP(nd_closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
		if (fd >= 0 && read(fd, &flag, 1) == 1)
			return flag != '0';
	}
	return -ENODATA;
}

static bool is_within(const char *cgroup, const char *ancestor)
{
	size_t length = strlen(ancestor);

	return strncmp(cgroup, ancestor, length) == 0 &&
	       (cgroup[length] == '/' || cgroup[length] == '\0');
}

/* `cgroup.events` says "frozen" only once the last thread is, so this reads `cgroup.freeze` of each
 * ancestor, up to a cgroup that we are running in. Containers often cannot read that one. */
int nd_proc_is_frozen(struct nd_thread_id id)
{
	char ours[PATH_MAX], theirs[PATH_MAX];
	int r = read_cgroup(nd_proc_open(id, "cgroup"), theirs);

	if (r == -ENOENT && access("/proc/self/cgroup", F_OK) < 0)
		return 0; /* a kernel without cgroups */
	if (r < 0)
		return r;
	if (read_cgroup(open("/proc/self/cgroup", O_RDONLY | O_CLOEXEC), ours) < 0)
		return -ENODATA;
	while (r == 0 && !is_within(ours, theirs)) {
		char *last = strrchr(theirs, '/');

		if (!last || is_within(theirs, "/.."))
			return -ENODATA; /* outside our cgroup namespace */
		r = read_freeze_flag(theirs);
		*last = '\0';
	}
	return r;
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

int nd_proc_has_page(struct nd_thread_id id, uintptr_t address)
{
	ND_CLEANUP(nd_closep) int fd = nd_proc_open(id, "pagemap");
	uint64_t entry = 0;

	if (fd < 0)
		return fd;
	if (pread(fd, &entry, sizeof(entry),
		  (off_t)(address / (uintptr_t)getpagesize() * sizeof(entry))) < 0)
		return -errno;
	return (entry & PAGE_PRESENT) != 0;
}

/* Unlike /proc/kpagecount, this needs no privilege. It leaves out a count of one. */
int nd_proc_count_mappers(uintptr_t start)
{
	ND_CLEANUP(nd_freep) char *line = NULL;
	FILE *file = fopen("/proc/self/numa_maps", "re");
	size_t room = 0;
	int count = -ENOENT;

	if (!file)
		return -errno;
	while (count < 0 && getline(&line, &room, file) > 0) {
		const char *most = strstr(line, " mapmax=");

		if (strtoull(line, NULL, 16) == start)
			count = most ? (int)strtol(most + strlen(" mapmax="), NULL, 10) : 1;
	}
	fclose(file);
	return count;
}

bool nd_proc_says_gone(int code)
{
	return code == -ENOENT || code == -ESRCH;
}
