/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/record/traced.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "consumerd/preload/sudo.h"
#include "consumerd/sources/lttng/wire/dialect.h"

#include <libgen.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/resource.h>

#define HELPER "numadrain-record.so"

/* A program waits this long for its rings, then runs untraced. The tracer's own 3 s is too short to
 * allocate them on a large or busy machine. */
#define REGISTER_TIMEOUT_MS "60000"

/* The tracer holds two descriptors for each CPU: at 512 CPUs, all of the usual limit. */
static void raise_descriptor_limit(unsigned cpus)
{
	rlim_t needed = 2 * (rlim_t)cpus;
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || needed < limit.rlim_cur / 8)
		return;
	limit.rlim_cur = MIN(limit.rlim_cur + needed, limit.rlim_max);
	setrlimit(RLIMIT_NOFILE, &limit);
}

static bool add_to_variable(const char *name, const char *first, const char *last)
{
	ND_CLEANUP(nd_freep) char *value = NULL;

	return asprintf(&value, "%s%s%s", first, *first && *last ? ":" : "", last) >= 0 &&
	       setenv(name, value, 1) == 0;
}

/* In a build folder it lies beside the program. AddressSanitizer refuses to run behind a preloaded
 * library unless it is told not to mind. */
static bool preload_helper(void)
{
	char self[PATH_MAX], beside[PATH_MAX + sizeof(HELPER)] = "";

	if (realpath("/proc/self/exe", self))
		snprintf(beside, sizeof(beside), "%s/" HELPER, dirname(self));

	const char *path = access(beside, R_OK) == 0 ? beside : ND_LIBEXEC "/" HELPER;
	if (access(path, R_OK) < 0 || strpbrk(path, " :")) {
		nd_log_warning(
			"%s cannot be preloaded, so a child with a new environment is not recorded, and one that is forked without exec has its parent's vpid and vtid",
			path);
		return true;
	}
	return add_to_variable("LD_PRELOAD", getenv("LD_PRELOAD") ?: "", path) &&
	       add_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0",
			       getenv("ASAN_OPTIONS") ?: "");
}

static bool meet_session_daemon(const struct nd_home *home, const struct nd_traced *command)
{
	raise_descriptor_limit(command->cpus);
	nd_note_sudo(home->path, command->options->command[0]);
	/* From LTTng 2.14 the second keeps other daemons from seeing the command. */
	return setenv("LTTNG_HOME", home->path, 1) == 0 &&
	       (!nd_dialect->has_run_folder_variables ||
		setenv("LTTNG_UST_APP_PATH", nd_home_path(home, ND_HOME_RUN_FOLDER).text, 1) ==
			0) &&
	       setenv("LTTNG_UST_REGISTER_TIMEOUT", REGISTER_TIMEOUT_MS, 1) == 0 &&
	       preload_helper();
}

/* Only tracefs becomes the command's own: what it mounts elsewhere spreads as the machine has it.
 */
static void redirect_markers(const char *ours)
{
	static const char *const usual[] = {"/sys/kernel/tracing", "/sys/kernel/debug/tracing"};
	bool is_bound = false;
	char path[64];

	for (size_t i = 0; i < ND_ARRAY_SIZE(usual); i++) {
		snprintf(path, sizeof(path), "%s/trace_marker", usual[i]);
		is_bound |= access(path, W_OK) == 0 && (is_bound || unshare(CLONE_NEWNS) == 0) &&
			    mount(NULL, usual[i], NULL, MS_SLAVE, NULL) == 0 &&
			    mount(ours, path, NULL, MS_BIND, NULL) == 0;
	}
	if (!is_bound)
		nd_log_info("to record markers, have the command write them to %s", ours);
}

bool nd_surroundings_enter(const struct nd_surroundings *surroundings,
			   const struct nd_traced *command)
{
	const struct nd_home *home = &surroundings->home;

	if (*surroundings->recorder.marker)
		redirect_markers(surroundings->recorder.marker);
	if (nd_flight_is_on(&command->options->flight) &&
	    (setenv(ND_CONTROL_VARIABLE, surroundings->recorder.control.text, 1) < 0 ||
	     setenv(ND_FIRE_VARIABLE, nd_home_path(home, ND_RECORDER_FIRE_SOCKET).text, 1) < 0))
		return false;
	return !command->options->has_user_space || meet_session_daemon(home, command);
}
