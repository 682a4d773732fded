/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/instance/namer.h"

#include "common/file.h"
#include "common/text.h"
#include "common/units.h"
#include "consumerd/engine/placement/sysfs.h"
#include "consumerd/sources/ftrace/instance/audit.h"
#include "consumerd/sources/ftrace/instance/scope.h"

#include <errno.h>
#include <string.h>

#define RING_SIZE (512 * ND_KIB) /* about 3,000 tasks of each CPU */

enum {
	PID_COLUMN = 17,   /* of the task that emitted the event */
	TEXT_PER_BYTE = 4, /* of the ring, at most */
};

/* The options that an instance inherits decide how its events are printed. */
static int open_pipe(struct nd_namer *namer, struct nd_error *err)
{
	static const char *const options[] = {"context-info", "nolatency-format", "nobin", "nohex",
					      "noraw",	      "nofields"};
	struct nd_error ignored; /* a kernel may lack one */

	for (size_t i = 0; i < ND_ARRAY_SIZE(options); i++)
		nd_tracefs_write(namer->instance.handle, "trace_options", options[i], &ignored);
	if (nd_ftrace_instance_switch(&namer->instance, true, err) < 0)
		return err->code;
	namer->pipe =
		nd_tracefs_open(namer->instance.handle, "trace_pipe", O_RDONLY | O_NONBLOCK, err);
	return MIN(namer->pipe, 0);
}

int nd_namer_start(struct nd_namer *namer, const struct nd_plan *plan,
		   const struct nd_ftrace_instance *recording, struct nd_error *err)
{
	static const struct nd_ftrace_settings settings = {
		.events = "task:task_newtask,task:task_rename,sched:sched_process_exit",
		.buffer = RING_SIZE,
		.clock = "mono",
	};
	char name[96];

	snprintf(name, sizeof(name), ND_NAMER_PREFIX "%s",
		 tracefs_instance_get_name(recording->handle));
	if (nd_ftrace_instance_init(&namer->instance, plan, &settings, name, err) < 0 ||
	    open_pipe(namer, err) < 0) {
		nd_ftrace_instance_deinit(&namer->instance, false);
		return err->code;
	}
	namer->table = nd_tracefs_read(NULL, "saved_cmdlines", err);
	return 0;
}

void nd_namer_deinit(struct nd_namer *namer)
{
	nd_closep(&namer->pipe);
	nd_ftrace_instance_deinit(&namer->instance, false);
	free(ND_TAKE(namer->table));
}

/* Cuts the line at the last `end`, and gives what lies between that and the first `start`. */
static const char *between(char *line, const char *start, const char *end)
{
	char *first = strstr(line, start), *last = NULL;

	for (char *next = first; next && (next = strstr(next + 1, end));)
		last = next;
	if (!last || last < first + strlen(start))
		return NULL;
	*last = '\0';
	return first + strlen(start);
}

void nd_namer_translate(char *line, FILE *out)
{
	static const struct {
		const char *event, *before_name, *after_name;
	} kinds[] = {
		{": task_newtask:", " comm=", " clone_flags="},
		{": task_rename:", " newcomm=", " oom_score_adj="},
		{": sched_process_exit:", " comm=", " pid="},
	};

	for (size_t i = 0; strlen(line) > PID_COLUMN && i < ND_ARRAY_SIZE(kinds); i++) {
		char *fields = strstr(line + PID_COLUMN, kinds[i].event);

		if (!fields)
			continue;
		fields += strlen(kinds[i].event);

		/* Some kernels' task_rename has no such field. */
		const char *pid = nd_starts_with(fields, " pid=") ? fields + strlen(" pid=")
								  : line + PID_COLUMN;
		const char *name = between(fields, kinds[i].before_name, kinds[i].after_name);
		if (name)
			fprintf(out, "%lu %s\n", strtoul(pid, NULL, 10), name);
		return;
	}
}

/* Each read gives whole lines. Tasks may be starting as fast as it reads. */
static void print_task_events(const struct nd_namer *namer, FILE *out)
{
	const uint64_t most = TEXT_PER_BYTE * RING_SIZE * namer->instance.rings.cpu_count;
	char text[64 * ND_KIB];
	ssize_t size;

	for (uint64_t done = 0;
	     done < most && (size = read(namer->pipe, text, sizeof(text) - 1)) > 0;
	     done += (uint64_t)size) {
		text[size] = '\0';
		for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
			nd_namer_translate(line, out);
	}
}

/* Skipped in a container, where /proc has other PIDs than the trace. */
static void print_living_tasks(FILE *out)
{
	if (!nd_is_in_machine_pid_namespace())
		return;

	glob_t found = nd_sysfs_find("/proc/[0-9]*/task/[0-9]*/comm");
	for (char **path = found.gl_pathv; path && *path; path++) {
		ND_CLEANUP(nd_freep) char *name = nd_sysfs_read("%s", *path);

		if (name)
			fprintf(out, "%lu %.*s\n",
				strtoul(strstr(*path, "task/") + strlen("task/"), NULL, 10),
				(int)strcspn(name, "\n"), name);
	}
	globfree(&found);
}

/* The kernel reuses the table's rows in turn. Unless nearly all have changed, it has lost none. */
static bool has_overflowed(const char *before, const char *now)
{
	long long rows = 0, changed = 0;

	for (size_t length; *now; now += length + (now[length] != '\0')) {
		length = strcspn(now, "\n");
		changed += strncmp(before, now, length + 1) != 0;
		before = strchrnul(before, '\n');
		before += *before != '\0';
	}
	return tracefs_instance_file_read_number(NULL, "saved_cmdlines_size", &rows) < 0 ||
	       4 * changed >= 3 * rows;
}

char *nd_namer_read(struct nd_namer *namer, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *table = nd_tracefs_read(NULL, "saved_cmdlines", err);
	ND_CLEANUP(nd_freep) char *text = NULL;
	size_t size;

	if (!table)
		return NULL;

	FILE *out = open_memstream(&text, &size);
	if (out && has_overflowed(namer->table ?: table, table)) {
		/* In this order, a task that ends meanwhile is among the events. */
		print_living_tasks(out);
		print_task_events(namer, out);
	}
	if (out)
		fputs(table, out);
	if (!out || !nd_file_close_text(out, &text)) {
		nd_fail(err, -ENOMEM, "listing task names");
		return NULL;
	}
	free(namer->table);
	namer->table = ND_TAKE(table);
	if (namer->pipe >= 0 && !nd_ftrace_looks_untouched(&namer->instance, true))
		nd_ftrace_restore(&namer->instance, true);
	return ND_TAKE(text);
}
