/* SPDX-License-Identifier: GPL-2.0-only */
/* Counting on several CPUs. The workers are processes, as libbabeltrace2 is not safe for threads.
 * Each takes all the streams of one traced CPU at a time: a page that is in two snapshots must be
 * met in order to count once. */
#include "consumerd/tools/stats/stats.h"

#include "common/cleanup.h"
#include "consumerd/tools/trace/input.h"

#include <errno.h>
#include <fcntl.h>
#include <json-c/linkhash.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>

struct work {
	struct nd_stats *stats;
	struct nd_reading *reading;
	const volatile sig_atomic_t *stop;
	struct nd_merge streams; /* only as a list, by CPU */
	atomic_size_t *taken;	 /* how many CPUs; the workers share it */
};

struct worker {
	pid_t pid;
	FILE *results;
};

static int by_cpu(const void *first, const void *second)
{
	const struct nd_merge_entry *a = first, *b = second;

	return ND_COMPARE(a->cursor->event.cpu, b->cursor->event.cpu)
		       ?: ND_COMPARE(a->rank, b->rank);
}

static size_t end_of_cpu(const struct work *work, size_t first)
{
	const struct nd_merge_entry *streams = work->streams.heap.items;
	size_t end = first;

	while (end < work->streams.heap.count &&
	       streams[end].cursor->event.cpu == streams[first].cursor->event.cpu)
		end++;
	return end;
}

static void take_cpus(struct work *work)
{
	struct nd_merge others = {0};
	size_t mine = (*work->taken)++;

	for (size_t at = 0, cpu = 0; at < work->streams.heap.count; cpu++) {
		for (const size_t end = end_of_cpu(work, at); at < end; at++)
			nd_merge_add(cpu == mine ? &work->reading->merge : &others,
				     work->streams.heap.items[at].cursor);
		if (cpu != mine)
			continue;
		nd_stats_read(work->stats, work->reading, work->stop);
		nd_merge_deinit(&work->reading->merge);
		mine = (*work->taken)++;
	}
	free(work->streams.heap.items);
	nd_merge_deinit(&others);
}

enum {
	LISTS = 5
};

static nd_names *list_of(struct nd_reading *reading, size_t index)
{
	return (nd_names *[LISTS]){&reading->faults, &reading->notes, &reading->channels,
				   &reading->met_patterns, &reading->met_fields}[index];
}

struct head {
	struct nd_stats_totals totals;
	size_t groups, names[LISTS];
	bool incomplete;
};

static _Noreturn void serve(struct work *work, int pipe)
{
	FILE *out = nd_allocated(fdopen(pipe, "w"));
	struct lh_entry *entry;

	prctl(PR_SET_PDEATHSIG, SIGTERM);
	take_cpus(work);

	struct head head = {.totals = work->stats->totals,
			    .groups = lh_table_length(work->stats->groups),
			    .incomplete = work->reading->incomplete};
	for (size_t i = 0; i < LISTS; i++)
		head.names[i] = list_of(work->reading, i)->count;
	fwrite(&head, sizeof(head), 1, out);
	for (size_t i = 0; i < LISTS; i++)
		for (ND_EACH(name, list_of(work->reading, i)))
			fwrite(*name, strlen(*name) + 1, 1, out);
	lh_foreach(work->stats->groups, entry)
	{
		const struct nd_group *group = lh_entry_v(entry);

		fwrite(group, sizeof(*group), 1, out);
		fwrite(group->key, strlen(group->key) + 1, 1, out);
	}
	_exit(fclose(out) != 0);
}

static bool start(struct work *work, struct worker *worker)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return false;
	ND_CLEANUP(nd_closep) int ours = ends[0], its = ends[1];
	worker->pid = fork();
	if (worker->pid < 0)
		return false;
	if (worker->pid == 0) {
		nd_closep(&ours);
		serve(work, its);
	}
	worker->results = nd_allocated(fdopen(nd_take_fd(&ours), "r"));
	return true;
}

static bool add_results(struct work *work, FILE *in)
{
	ND_CLEANUP(nd_freep) char *text = NULL;
	struct nd_group more;
	struct head head;
	size_t room = 0;

	if (fread(&head, sizeof(head), 1, in) != 1)
		return false;
	nd_stats_add_totals(work->stats, &head.totals);
	work->reading->incomplete |= head.incomplete;
	for (size_t i = 0; i < LISTS; i++)
		for (; head.names[i] > 0 && getdelim(&text, &room, '\0', in) > 0; head.names[i]--)
			nd_names_add_once(list_of(work->reading, i), text);
	for (; head.groups > 0; head.groups--) {
		if (fread(&more, sizeof(more), 1, in) != 1 || getdelim(&text, &room, '\0', in) <= 0)
			return false;

		struct nd_group *group = nd_stats_group(work->stats, text);
		group->count += more.count;
		group->sum += more.sum;
	}
	return true;
}

static void collect(struct work *work, struct worker *worker)
{
	struct nd_error err;

	if (*work->stop)
		kill(worker->pid, SIGTERM);
	if (!add_results(work, worker->results) && !*work->stop) {
		nd_reject(&err, -ECHILD, "a process died, so its streams are not counted");
		nd_reading_add_fault(work->reading, "stats", &err);
	}
	nd_input_closep(&worker->results);
	TEMP_FAILURE_RETRY(waitpid(worker->pid, NULL, 0));
}

void nd_stats_read_in_parallel(struct nd_stats *stats, struct nd_reading *reading,
			       const volatile sig_atomic_t *stop)
{
	struct work work = {
		.stats = stats, .reading = reading, .stop = stop, .streams = reading->merge};
	struct worker workers[CPU_SETSIZE];
	size_t cpus = 0, count = 0;
	cpu_set_t ours;

	/* A pair can begin on one CPU and end on another, and each worker would make its own
	 * copies. */
	if (stats->question->from.event || reading->may_copy ||
	    sched_getaffinity(0, sizeof(ours), &ours) < 0) {
		nd_stats_read(stats, reading, stop);
		return;
	}
	work.taken = mmap(NULL, sizeof(*work.taken), PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (work.taken == MAP_FAILED)
		nd_allocated(NULL);
	reading->merge = (struct nd_merge){0};
	nd_list_sort(&work.streams.heap, by_cpu);
	for (size_t at = 0; at < work.streams.heap.count; at = end_of_cpu(&work, at))
		cpus++;
	while (count + 1 < MIN(cpus, (size_t)CPU_COUNT(&ours)) && start(&work, &workers[count]))
		count++;
	take_cpus(&work);
	for (size_t i = 0; i < count; i++)
		collect(&work, &workers[i]);
	munmap(work.taken, sizeof(*work.taken));
}
