/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/instance/file_watch.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>

#define READERS (IN_OPEN | IN_CLOSE)

struct nd_file_watch_file {
	char *name; /* of a file, or of a folder for all its files */
	enum nd_ftrace_harm harm;
	bool is_open;
};

/* The instance's own folder is not watched, as each write to trace_marker would wake us. */
static const struct watch_rule {
	const char *name;
	uint32_t events;
	enum nd_ftrace_harm harm;
} instance_rules[] = {
	{"tracing_on", IN_MODIFY, ND_HARM_STOPS},
	{"tracing_cpumask", IN_MODIFY, ND_HARM_STOPS},
	{"set_event", IN_MODIFY, ND_HARM_STOPS},
	{"set_event_pid", IN_MODIFY, ND_HARM_STOPS},
	{"set_event_notrace_pid", IN_MODIFY, ND_HARM_STOPS},
	{"set_ftrace_filter", IN_MODIFY, ND_HARM_STOPS},
	{"events", IN_MODIFY, ND_HARM_STOPS},
	{"options/markers", IN_MODIFY, ND_HARM_STOPS},
	{"options", IN_MODIFY, ND_HARM_DIFFERS},
	{"trace_options", IN_MODIFY, ND_HARM_DIFFERS},
	{"buffer_percent", IN_MODIFY, ND_HARM_DIFFERS},
	{"buffer_size_kb", IN_MODIFY, ND_HARM_EMPTIES},
	{"buffer_subbuf_size_kb", IN_MODIFY, ND_HARM_EMPTIES},
	{"current_tracer", IN_MODIFY, ND_HARM_EMPTIES},
	{"trace_clock", IN_MODIFY, ND_HARM_EMPTIES},
	{"trace", IN_MODIFY, ND_HARM_EMPTIES},
	{"snapshot", IN_MODIFY, ND_HARM_EMPTIES},
	{"free_buffer", IN_CLOSE, ND_HARM_EMPTIES},
	{"trace_pipe", READERS, ND_HARM_EMPTIES},
};

static const struct watch_rule cpu_rules[] = {
	{"", IN_MODIFY, ND_HARM_EMPTIES},
	{"/trace_pipe", READERS, ND_HARM_EMPTIES},
	{"/trace_pipe_raw", READERS, ND_HARM_EMPTIES},
};

/* Watches the path made of `folder` and the rule's name. A kernel may lack the file. */
static int add_watch(struct nd_file_watch *file_watch, const struct nd_ftrace_instance *instance,
		     const char *folder, const struct watch_rule *rule, struct nd_error *err)
{
	char name[PATH_MAX];

	snprintf(name, sizeof(name), "%s%s", folder, rule->name);

	char *path = tracefs_instance_get_file(instance->handle, name);
	int watch = path ? inotify_add_watch(file_watch->fd, path, rule->events) : -1;
	int code = errno;
	tracefs_put_tracing_file(path);
	if (watch < 0)
		return code == ENOENT ? 0 : nd_fail(err, -code, "watching %s", name);
	if ((size_t)watch < file_watch->count)
		return 0;

	struct nd_file_watch_file *files =
		reallocarray(file_watch->files, (size_t)watch + 1, sizeof(*files));
	if (!files)
		return nd_fail(err, -ENOMEM, "watching %s", name);
	file_watch->files = files;
	while (file_watch->count <= (size_t)watch)
		files[file_watch->count++] = (struct nd_file_watch_file){.harm = rule->harm};
	files[watch].name = strdup(name);
	return 0;
}

int nd_file_watch_add_events(struct nd_file_watch *file_watch,
			     const struct nd_ftrace_instance *instance, struct nd_error *err)
{
	static const struct watch_rule all_files = {"", IN_MODIFY, ND_HARM_STOPS};
	char system[NAME_MAX + sizeof("events/")], folder[PATH_MAX / 2];

	for (size_t i = 0; file_watch->fd >= 0 && i < instance->events.count; i++) {
		const struct nd_ftrace_event *event = &instance->events.items[i];

		snprintf(system, sizeof(system), "events/%s", event->system);
		snprintf(folder, sizeof(folder), "%s/%s", system, event->name);
		if (add_watch(file_watch, instance, system, &all_files, err) < 0 ||
		    add_watch(file_watch, instance, folder, &all_files, err) < 0)
			return err->code;
	}
	return 0;
}

int nd_file_watch_init(struct nd_file_watch *file_watch, const struct nd_ftrace_instance *instance,
		       struct nd_error *err)
{
	char folder[32];

	*file_watch = (struct nd_file_watch){.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
	if (file_watch->fd < 0)
		return nd_fail(err, -errno, "starting inotify");
	for (size_t i = 0; i < ND_ARRAY_SIZE(instance_rules); i++)
		if (add_watch(file_watch, instance, "", &instance_rules[i], err) < 0)
			return err->code;
	for (unsigned cpu = 0; cpu < instance->rings.cpu_count; cpu++) {
		snprintf(folder, sizeof(folder), "per_cpu/cpu%u", cpu);
		for (size_t i = 0; i < ND_ARRAY_SIZE(cpu_rules); i++)
			if (add_watch(file_watch, instance, folder, &cpu_rules[i], err) < 0)
				return err->code;
	}
	return nd_file_watch_add_events(file_watch, instance, err);
}

void nd_file_watch_deinit(struct nd_file_watch *file_watch)
{
	nd_closep(&file_watch->fd);
	while (file_watch->count > 0)
		free(file_watch->files[--file_watch->count].name);
	free(ND_TAKE(file_watch->files));
}

static void note(struct nd_file_watch *file_watch, const struct inotify_event *event,
		 struct nd_ftrace_findings *findings)
{
	char name[PATH_MAX];

	if ((size_t)event->wd >= file_watch->count) { /* the queue has overflowed */
		nd_ftrace_findings_add(findings, ND_HARM_EMPTIES, "many files");
		return;
	}

	struct nd_file_watch_file *file = &file_watch->files[event->wd];
	file->is_open = event->mask & IN_OPEN;
	snprintf(name, sizeof(name), "%s%s%s", file->name ?: "", event->len ? "/" : "",
		 event->len ? event->name : "");
	nd_ftrace_findings_add(findings, file->harm, name);
}

void nd_file_watch_take(struct nd_file_watch *file_watch, struct nd_ftrace_findings *findings)
{
	_Alignas(struct inotify_event) char bytes[4096];

	for (ssize_t size; (size = read(file_watch->fd, bytes, sizeof(bytes))) > 0;)
		for (const char *next = bytes; next < bytes + size;) {
			const struct inotify_event *event = (const struct inotify_event *)next;

			note(file_watch, event, findings);
			next += sizeof(*event) + event->len;
		}
}

bool nd_file_watch_has_reader(const struct nd_file_watch *file_watch)
{
	for (size_t i = 0; i < file_watch->count; i++)
		if (file_watch->files[i].is_open)
			return true;
	return false;
}
