/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stall/ring_mappers.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct nd_shared_mapping {
	struct nd_thread_id id; /* whose map showed it */
	uintptr_t start, end;
	uint64_t offset;
	unsigned major, minor;
	uint64_t inode;
};

struct nd_unreadable_process {
	pid_t pid;
	uid_t real, effective;
	bool has_tracer_threads;
};

static int add_mapping(struct nd_ring_mappers *mappers, struct nd_thread_id id, const char *line)
{
	struct nd_shared_mapping found = {.id = id};

	if (!strstr(line, " rw-s ") ||
	    sscanf(line, "%" SCNxPTR "-%" SCNxPTR " rw-s %" SCNx64 " %x:%x %" SCNu64, &found.start,
		   &found.end, &found.offset, &found.major, &found.minor, &found.inode) != 6)
		return 0;

	struct nd_shared_mapping *mappings =
		nd_grow_by_one(mappers->mappings, mappers->mapping_count, sizeof(found));
	if (!mappings)
		return -ENOMEM;
	mappers->mappings = mappings;
	mappings[mappers->mapping_count++] = found;
	return 0;
}

/* Returns 1, or 0 for a thread without memory: a kernel thread, or one that has exited. */
static int read_map(struct nd_ring_mappers *mappers, struct nd_thread_id id)
{
	ND_CLEANUP(nd_closep) int fd = nd_proc_open(id, "maps");
	ND_CLEANUP(nd_freep) char *line = NULL;
	size_t room = 0;
	int r = 0;

	if (fd < 0)
		return nd_proc_says_gone(fd) ? 0 : fd;

	FILE *map = fdopen(fd, "r");
	if (!map)
		return -errno;
	nd_take_fd(&fd);
	while (r >= 0 && getline(&line, &room, map) > 0)
		r = add_mapping(mappers, id, line) ?: 1;
	if (r >= 0 && !feof(map))
		r = nd_proc_says_gone(-errno) ? 0 : -errno;
	fclose(map);
	return r;
}

/* LTTng-UST names its listeners after their program. */
static bool is_tracer_thread(struct nd_thread_id id)
{
	struct nd_proc_text name;

	return nd_proc_read(id, "comm", &name) == 0 && strstr(name.text, "-ust\n");
}

static int add_unreadable_process(struct nd_ring_mappers *mappers, pid_t pid,
				  const struct nd_pids *threads)
{
	struct nd_proc_status status;
	int r = nd_proc_read_status((struct nd_thread_id){pid, pid}, &status);

	if (r < 0)
		return r;

	struct nd_unreadable_process found = {
		.pid = pid, .real = status.real, .effective = status.effective};
	for (size_t i = 0; i < threads->count && !found.has_tracer_threads; i++)
		found.has_tracer_threads =
			is_tracer_thread((struct nd_thread_id){pid, threads->items[i]});

	struct nd_unreadable_process *unreadable =
		nd_grow_by_one(mappers->unreadable, mappers->unreadable_count, sizeof(found));
	if (!unreadable)
		return -ENOMEM;
	mappers->unreadable = unreadable;
	unreadable[mappers->unreadable_count++] = found;
	return 0;
}

/* A process whose first thread has exited shows its map only through the others. */
static int read_process(struct nd_ring_mappers *mappers, pid_t pid)
{
	struct nd_pids threads = {0};
	int r = read_map(mappers, (struct nd_thread_id){pid, pid});

	if (r > 0)
		return 0;

	int listed = nd_proc_list_threads(pid, &threads);
	for (size_t i = 0; r == 0 && i < threads.count; i++)
		if (threads.items[i] != pid)
			r = read_map(mappers, (struct nd_thread_id){pid, threads.items[i]});
	if (listed < 0)
		r = listed;
	else if (r == -EACCES || r == -EPERM)
		r = add_unreadable_process(mappers, pid, &threads);
	free(threads.items);
	return r > 0 || nd_proc_says_gone(r) ? 0 : r;
}

static int scan(struct nd_ring_mappers *mappers, struct nd_error *err)
{
	uint64_t now = nd_now();
	struct nd_pids pids = {0};
	int r = nd_proc_list_processes(&pids);

	nd_ring_mappers_deinit(mappers);
	if (r < 0)
		nd_fail(err, r, "listing /proc");
	else if (pids.count == 0 || pids.items[0] != 1)
		r = nd_reject(err, -EACCES, "/proc hides some processes");
	for (size_t i = 0; r == 0 && i < pids.count; i++) {
		mappers->reading = pids.items[i];
		if ((r = read_process(mappers, pids.items[i])) < 0)
			nd_fail(err, r, "reading /proc/%d", pids.items[i]);
	}
	mappers->reading = 0;
	free(pids.items);
	mappers->begun_at = r == 0 ? now : 0;
	return r;
}

/* /proc/PID/maps and `stat` can give different numbers for a file, so our own mapping identifies
 * the ring in the other maps. */
static const struct nd_shared_mapping *find_ours(const struct nd_ring_mappers *mappers,
						 uintptr_t address)
{
	char self[16] = "";
	pid_t pid = readlink("/proc/self", self, sizeof(self) - 1) > 0
			    ? (pid_t)strtol(self, NULL, 10)
			    : 0;

	for (size_t i = 0; i < mappers->mapping_count; i++) {
		const struct nd_shared_mapping *mapping = &mappers->mappings[i];

		if (mapping->id.process == pid && mapping->start <= address &&
		    address < mapping->end)
			return mapping;
	}
	return NULL;
}

/* A program that began as root keeps root's rings under any later identity. */
static bool could_have_been_given(const struct nd_unreadable_process *process, uid_t uid)
{
	return uid == 0 || process->real == uid || process->effective == uid;
}

static bool is_same_file(const struct nd_shared_mapping *a, const struct nd_shared_mapping *b)
{
	return a->inode == b->inode && a->major == b->major && a->minor == b->minor;
}

/* A process whose pagemap cannot be read is assumed to have the page. */
static bool has_control_page(const struct nd_shared_mapping *mapping,
			     const struct nd_shared_mapping *ours)
{
	int r = is_same_file(mapping, ours) && mapping->offset == 0
			? nd_proc_has_page(mapping->id, mapping->start)
			: 0;

	return r != 0 && r != -ESRCH;
}

/* Every writer has touched the ring's first page, and the kernel counts the mappings of a page in
 * all PID namespaces. A visible mapping accounts for one of those only if it has the page both
 * before and after the count is read. */
static int rule_out_unseen_sharers(const struct nd_ring_mappers *mappers,
				   const struct nd_shared_mapping *ours, uid_t uid,
				   struct nd_error *err)
{
	ND_CLEANUP(nd_freep) bool *had_page = calloc(mappers->mapping_count, sizeof(*had_page));

	if (!had_page)
		return nd_fail(err, -ENOMEM, "counting who has the ring");
	for (size_t i = 0; i < mappers->mapping_count; i++)
		had_page[i] = has_control_page(&mappers->mappings[i], ours);

	int unexplained = nd_proc_count_mappers(ours->start);
	if (unexplained == -ENOENT)
		nd_log_warning_once(
			"without /proc/self/numa_maps, repairs take no account of programs outside this "
			"PID namespace: if any are traced, set killed_writers to report");
	else if (unexplained < 0)
		return nd_fail(err, unexplained, "counting who has the ring");

	for (size_t i = 0; i < mappers->mapping_count; i++)
		unexplained -= had_page[i] && has_control_page(&mappers->mappings[i], ours);
	for (size_t i = 0; i < mappers->unreadable_count; i++)
		unexplained -= could_have_been_given(&mappers->unreadable[i], uid);
	if (unexplained > 0)
		return nd_reject(err, -EUSERS,
				 "a program outside this PID namespace shares the ring");
	return 0;
}

static int pick_sharers(const struct nd_ring_mappers *mappers,
			const struct nd_ring_mappers_query *query, struct nd_sharer **result,
			size_t *count, struct nd_error *err)
{
	const struct nd_shared_mapping *ours = find_ours(mappers, query->address);
	struct nd_sharer *sharers;

	if (!ours)
		return nd_reject(err, -ENOENT, "/proc does not show who has the ring");
	if (!nd_proc_is_of_whole_machine() &&
	    rule_out_unseen_sharers(mappers, ours, query->uid, err) < 0)
		return err->code;
	*result = sharers =
		calloc(mappers->mapping_count + mappers->unreadable_count, sizeof(*sharers));
	if (!sharers)
		return nd_fail(err, -ENOMEM, "listing who has the ring");

	for (size_t i = 0; i < mappers->mapping_count; i++) {
		const struct nd_shared_mapping *other = &mappers->mappings[i];
		pid_t pid = other->id.process;

		if (pid != ours->id.process && is_same_file(other, ours) &&
		    (*count == 0 || sharers[*count - 1].pid != pid))
			sharers[(*count)++] = (struct nd_sharer){pid, ND_SHARES};
	}
	for (size_t i = 0; i < mappers->unreadable_count; i++) {
		const struct nd_unreadable_process *other = &mappers->unreadable[i];

		if (could_have_been_given(other, query->uid))
			sharers[(*count)++] = (struct nd_sharer){
				other->pid,
				other->has_tracer_threads ? ND_MAY_SHARE : ND_UNLIKELY_SHARER};
	}
	return 0;
}

int nd_ring_mappers_find(struct nd_ring_mappers *mappers, const struct nd_ring_mappers_query *query,
			 struct nd_sharer **sharers, size_t *count, struct nd_error *err)
{
	*sharers = NULL;
	*count = 0;
	pthread_mutex_lock(&mappers->lock);
	int r = mappers->begun_at > query->since ? 0 : scan(mappers, err);
	if (r == 0)
		r = pick_sharers(mappers, query, sharers, count, err);
	pthread_mutex_unlock(&mappers->lock);
	return r;
}

void nd_ring_mappers_deinit(struct nd_ring_mappers *mappers)
{
	free(ND_TAKE(mappers->mappings));
	free(ND_TAKE(mappers->unreadable));
	mappers->mapping_count = mappers->unreadable_count = mappers->begun_at = 0;
}
