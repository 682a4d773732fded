/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/record/targets.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "consumerd/engine/placement/sysfs.h"

#include <errno.h>
#include <lttng/lttng.h>
#include <stdio.h>

#define REGISTRATION_TIME (6 * ND_SECOND) /* a program that is not woken looks every 5 s */
#define POLL_INTERVAL (20 * ND_MILLISECOND)

static bool has_exited(pid_t pid)
{
	ND_CLEANUP(nd_freep) char *status = nd_sysfs_read("/proc/%d/status", pid);

	return !status ||
	       (strstr(status, "\nState:\tZ") && nd_number_after(status, "\nThreads:") <= 1);
}

/* True also where we may not look. */
static bool may_have_tracepoints(pid_t pid)
{
	ND_CLEANUP(nd_freep) char *line = NULL;
	char path[32];
	size_t room = 0;

	snprintf(path, sizeof(path), "/proc/%d/maps", pid);

	FILE *maps = fopen(path, "re");
	bool found = !maps;
	while (!found && getline(&line, &room, maps) > 0)
		found = strstr(line, "/liblttng-ust.so");
	if (maps)
		fclose(maps);
	return found;
}

static int check_exists(pid_t pid, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *status = nd_sysfs_read("/proc/%d/status", pid);

	if (!status || has_exited(pid))
		return nd_reject(err, -ESRCH, "there is no process %d", pid);

	const pid_t process = (pid_t)nd_number_after(status, "\nTgid:");
	return process == pid ? 0
			      : nd_reject(err, -ESRCH, "%d is a thread of process %d; give that",
					  pid, process);
}

int nd_targets_check(const struct nd_record_options *options, struct nd_error *err)
{
	size_t without = 0;

	for (ND_EACH(pid, &options->pids)) {
		if (check_exists(*pid, err) < 0)
			return err->code;
		if (!options->has_user_space || may_have_tracepoints(*pid))
			continue;
		nd_reject(
			err, -ENOENT,
			"process %d has no LTTng-UST tracepoints; the kernel's show what it does, as with -k sched -k raw_syscalls --only-command",
			*pid);
		if (++without == options->pids.count && !*options->ftrace.events)
			return err->code;
		nd_log_warning("%s", err->text);
	}
	return 0;
}

static bool is_registered(pid_t pid)
{
	struct lttng_handle *handle =
		lttng_create_handle(NULL, &(struct lttng_domain){.type = LTTNG_DOMAIN_UST});
	ND_CLEANUP(nd_freep) struct lttng_event *events = NULL;
	int count = handle ? lttng_list_tracepoints(handle, &events) : 0;

	lttng_destroy_handle(handle);
	while (count > 0 && events[count - 1].pid != pid)
		count--;
	return count > 0;
}

void nd_targets_await(const struct nd_record_options *options)
{
	const struct timespec interval = nd_timespec(POLL_INTERVAL);
	const uint64_t deadline = nd_now() + REGISTRATION_TIME;

	for (ND_EACH(pid, &options->pids))
		while (!has_exited(*pid) && may_have_tracepoints(*pid) && !is_registered(*pid)) {
			if (nd_now() >= deadline) {
				nd_log_warning(
					"process %d is not recorded, as the session daemon does not know it; is it stopped, another user's, in a container, or forked without liblttng-ust-fork.so?",
					*pid);
				break;
			}
			nanosleep(&interval, NULL);
		}
}

bool nd_targets_have_exited(const struct nd_record_options *options)
{
	for (ND_EACH(pid, &options->pids))
		if (!has_exited(*pid))
			return false;
	return options->pids.count > 0;
}
