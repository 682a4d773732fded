/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/instance/scope.h"

#include "consumerd/engine/placement/sysfs.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define MACHINE_PID_NAMESPACE 0xeffffffc

bool nd_is_in_machine_pid_namespace(void)
{
	struct stat namespace;

	return stat("/proc/self/ns/pid", &namespace) == 0 &&
	       namespace.st_ino == MACHINE_PID_NAMESPACE;
}

static int add_threads(struct tracefs_instance *instance, const char *file, pid_t process,
		       struct nd_error *err)
{
	glob_t found = nd_sysfs_find("/proc/%d/task/[0-9]*", process);
	int r = found.gl_pathc > 0 ? 0 : nd_fail(err, -ESRCH, "limiting it to process %d", process);

	for (size_t i = 0; r == 0 && i < found.gl_pathc; i++)
		if (tracefs_instance_file_append(instance, file, basename(found.gl_pathv[i])) < 0)
			r = nd_fail(err, -errno, "writing %s", file);
	globfree(&found);
	return r;
}

static int list_tasks(struct tracefs_instance *instance, const char *file, const char *option,
		      const struct nd_ftrace_settings *settings, struct nd_error *err)
{
	if (nd_tracefs_write(instance, "trace_options", option, err) < 0)
		return err->code;
	for (size_t i = 0; i < ND_MAX_FTRACE_PIDS && settings->pids[i]; i++)
		if (add_threads(instance, file, settings->pids[i], err) < 0)
			return err->code;
	return 0;
}

static bool is_system_call(const struct nd_ftrace_event *event)
{
	return strcmp(event->system, "syscalls") == 0 || strcmp(event->system, "raw_syscalls") == 0;
}

/* A list of tasks costs less than a filter, but would also hide the interrupts that come while they
 * run, and the switches between them. */
static int hide_system_calls(struct tracefs_instance *instance, struct nd_ftrace_events *events,
			     const struct nd_ftrace_settings *settings, struct nd_error *err)
{
	bool has_others = !nd_is_in_machine_pid_namespace();

	for (size_t i = 0; i < events->count; i++)
		has_others |= !is_system_call(&events->items[i]);
	if (!has_others)
		return list_tasks(instance, "set_event_notrace_pid", "event-fork", settings, err);
	/* Only the first process keeps the program's name. */
	snprintf(events->own_filter, sizeof(events->own_filter),
		 "!(COMM ~ \"nd-*\") && common_pid != %d",
		 nd_is_in_machine_pid_namespace() ? settings->pids[0] : 0);
	for (size_t i = 0; i < events->count; i++)
		if (is_system_call(&events->items[i]) && !events->items[i].filter)
			events->items[i].filter = events->own_filter;
	return 0;
}

static int keep_to_tasks(struct tracefs_instance *instance,
			 const struct nd_ftrace_settings *settings, struct nd_error *err)
{
	if (!nd_is_in_machine_pid_namespace())
		return nd_reject(
			err, -EINVAL,
			"--only-command cannot work in a container that numbers its own processes");
	if (*settings->tracer &&
	    list_tasks(instance, "set_ftrace_pid", "function-fork", settings, err) < 0)
		return err->code;
	return list_tasks(instance, "set_event_pid", "event-fork", settings, err);
}

static int check_tracer(struct tracefs_instance *instance, const char *tracer, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *offered = nd_tracefs_read(instance, "available_tracers", err);

	for (char *rest = offered, *name; (name = strsep(&rest, " \n"));)
		if (strcmp(name, tracer) == 0)
			return 0;
	return nd_reject(err, -ENOTSUP, "this kernel's instances have no %s tracer; that takes %s",
			 tracer,
			 strcmp(tracer, "function") == 0
				 ? "a kernel with CONFIG_FUNCTION_TRACER"
				 : "Linux 6.11 or later, with CONFIG_FUNCTION_GRAPH_TRACER");
}

static int trace_functions(struct tracefs_instance *instance,
			   const struct nd_ftrace_settings *settings, struct nd_error *err)
{
	/* The kernel matches a pattern once a blank has ended it. */
	for (char *rest = strdupa(settings->functions), *pattern; (pattern = strsep(&rest, ","));) {
		char line[sizeof(settings->functions) + 1];

		stpcpy(stpcpy(line, pattern), "\n");
		if (tracefs_instance_file_append(instance, "set_ftrace_filter", line) < 0)
			return nd_reject(
				err, -ENOENT,
				"no kernel function matches '%.200s'; %s/available_filter_functions lists them",
				pattern, tracefs_tracing_dir());
	}
	return nd_tracefs_write(instance, "current_tracer", settings->tracer, err);
}

int nd_ftrace_scope_set(struct tracefs_instance *instance, struct nd_ftrace_events *events,
			const struct nd_ftrace_settings *settings, struct nd_error *err)
{
	if (settings->tasks == ND_FTRACE_ALL_TASKS)
		return 0;
	/* Linux 6.17 has it. On others, the command gets our file in place of the usual one. */
	tracefs_instance_file_write(instance, ND_COPY_MARKERS_OPTION, "1");
	if (*settings->tracer && check_tracer(instance, settings->tracer, err) < 0)
		return err->code;
	if ((settings->tasks == ND_FTRACE_ONLY_PIDS
		     ? keep_to_tasks(instance, settings, err)
		     : hide_system_calls(instance, events, settings, err)) < 0)
		return err->code;
	return *settings->tracer ? trace_functions(instance, settings, err) : 0;
}
