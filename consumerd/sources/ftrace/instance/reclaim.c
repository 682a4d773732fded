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

struct search {
	int folder;
	const char *adopted; /* a recording whose helpers go although it stays */
};

static int folder_of(const struct search *search)
{
	return search->folder;
}

/* A live process's instance is safe: the kernel refuses to remove one whose files are open. */
static int reclaim_recording(const char *name, void *context)
{
	if (fnmatch(NAME_PATTERN, name, FNM_EXTMATCH) == 0 &&
	    unlinkat(folder_of(context), name, AT_REMOVEDIR) == 0)
		nd_log_info("removed the ftrace instance %s, whose process had died", name);
	return 0;
}

static bool is_orphan(const struct search *search, const char *name, char separator)
{
	char *recording = strndupa(name, (size_t)(strrchr(name, separator) - name));

	for (char *mark; (mark = strchr(recording, '_'));)
		*mark = '-';
	return strcmp(recording, search->adopted) == 0 ||
	       faccessat(search->folder, recording, F_OK, 0) < 0;
}

static int reclaim_namer(const char *name, void *context)
{
	if (fnmatch(ND_NAMER_PREFIX NAME_PATTERN, name, FNM_EXTMATCH) == 0)
		unlinkat(folder_of(context), name, AT_REMOVEDIR);
	return 0;
}

static int reclaim_trigger(const char *name, void *context)
{
	if (fnmatch(NAME_PATTERN ".*", name, FNM_EXTMATCH) != 0 || !is_orphan(context, name, '.') ||
	    unlinkat(folder_of(context), name, AT_REMOVEDIR) == 0)
		return 0;

	struct tracefs_instance *instance = tracefs_instance_alloc(NULL, name);
	if (instance)
		nd_histograms_remove_all(instance);
	tracefs_instance_free(instance);
	unlinkat(folder_of(context), name, AT_REMOVEDIR);
	return 0;
}

static void reclaim_events(const struct search *search)
{
	ND_CLEANUP(nd_tracefs_list_freep)
	char **names = tracefs_system_events(NULL, ND_SYNTHETIC_SYSTEM);

	for (char **name = names; name && *name; name++)
		if (fnmatch(EVENT_PATTERN, *name, FNM_EXTMATCH) == 0 &&
		    is_orphan(search, *name, '_'))
			nd_synthetic_event_remove(*name);
}

static int lock_and_reclaim(const char *adopted, struct nd_error *err)
{
	struct search search = {nd_tracefs_open(NULL, "instances", O_RDONLY | O_DIRECTORY, err),
				adopted};

	if (search.folder >= 0) {
		flock(search.folder, LOCK_EX);
		tracefs_instances_walk(reclaim_recording, &search);
		tracefs_instances_walk(reclaim_namer, &search);
		tracefs_instances_walk(reclaim_trigger, &search);
		reclaim_events(&search);
	}
	return search.folder;
}

int nd_ftrace_lock_and_reclaim(struct nd_error *err)
{
	return lock_and_reclaim("", err);
}

void nd_ftrace_reclaim_helpers(const char *recording)
{
	struct nd_error ignored; /* making them again reports it */

	nd_closep(&(int){lock_and_reclaim(recording, &ignored)});
}

void nd_ftrace_reclaim(void)
{
	struct nd_error ignored; /* then there is nothing that we could have made */
	int lock = nd_tracefs_reach(&ignored) ?: nd_ftrace_lock_and_reclaim(&ignored);

	nd_closep(&lock);
}
