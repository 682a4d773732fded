/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/instance/instance.h"

#include "common/log.h"
#include "consumerd/sources/ftrace/instance/machine.h"
#include "consumerd/sources/ftrace/trigger/histogram.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/file.h>

#define NAME_PATTERN "numadrain-+([0-9])-????????"
#define EVENT_PATTERN "numadrain_+([0-9])_????????_+([0-9])"

/* A live process's instance is safe: the kernel refuses to remove one whose files are open. */
static int reclaim_recording(const char *name, void *folder)
{
	if (fnmatch(NAME_PATTERN, name, FNM_EXTMATCH) == 0 &&
	    unlinkat(*(int *)folder, name, AT_REMOVEDIR) == 0)
		nd_log_info("removed the ftrace instance %s, whose process had died", name);
	return 0;
}

static bool is_orphan(int folder, const char *name, char separator)
{
	char *recording = strndupa(name, (size_t)(strrchr(name, separator) - name));

	for (char *mark; (mark = strchr(recording, '_'));)
		*mark = '-';
	return faccessat(folder, recording, F_OK, 0) < 0;
}

static int reclaim_namer(const char *name, void *folder)
{
	if (fnmatch(ND_NAMER_PREFIX NAME_PATTERN, name, FNM_EXTMATCH) == 0)
		unlinkat(*(int *)folder, name, AT_REMOVEDIR);
	return 0;
}

static int reclaim_trigger(const char *name, void *folder)
{
	if (fnmatch(NAME_PATTERN ".*", name, FNM_EXTMATCH) != 0 ||
	    !is_orphan(*(int *)folder, name, '.') ||
	    unlinkat(*(int *)folder, name, AT_REMOVEDIR) == 0)
		return 0;

	struct tracefs_instance *instance = tracefs_instance_alloc(NULL, name);
	if (instance)
		nd_histograms_remove_all(instance);
	tracefs_instance_free(instance);
	unlinkat(*(int *)folder, name, AT_REMOVEDIR);
	return 0;
}

static void reclaim_events(int folder)
{
	ND_CLEANUP(nd_tracefs_list_freep)
	char **names = tracefs_system_events(NULL, ND_SYNTHETIC_SYSTEM);

	for (char **name = names; name && *name; name++)
		if (fnmatch(EVENT_PATTERN, *name, FNM_EXTMATCH) == 0 &&
		    is_orphan(folder, *name, '_'))
			nd_synthetic_event_remove(*name);
}

int nd_ftrace_lock_and_reclaim(struct nd_error *err)
{
	int folder = nd_tracefs_open(NULL, "instances", O_RDONLY | O_DIRECTORY, err);

	if (folder >= 0) {
		flock(folder, LOCK_EX);
		tracefs_instances_walk(reclaim_recording, &folder);
		tracefs_instances_walk(reclaim_namer, &folder);
		tracefs_instances_walk(reclaim_trigger, &folder);
		reclaim_events(folder);
	}
	return folder;
}

void nd_ftrace_reclaim(void)
{
	struct nd_error ignored; /* then there is nothing that we could have made */
	int lock = nd_tracefs_reach(&ignored) ?: nd_ftrace_lock_and_reclaim(&ignored);

	nd_closep(&lock);
}
