/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/ftrace/instance/instance.h"

#include "common/clock.h"
#include "common/log.h"
#include "consumerd/engine/placement/resource_limits.h"
#include "consumerd/sources/ftrace/instance/audit.h"
#include "consumerd/sources/ftrace/instance/machine.h"
#include "consumerd/sources/ftrace/instance/scope.h"
#include "consumerd/sources/ftrace/trigger/trigger.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/membarrier.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define MAX_BATCH ND_MIB
#define BATCHES_PER_RING 4
#define HOLDER_MARGIN ND_SECOND
#define WRITERS_MARGIN (20 * ND_MILLISECOND)

/* The kernel would grant nearly all memory, from any node, and so provoke the OOM killer. */
static int check_memory(const struct nd_plan *plan, uint64_t buffer, struct nd_error *err)
{
	uint64_t total = 0;

	for (const struct nd_plan_node *node = plan->nodes; node < plan->nodes + plan->node_count;
	     node++) {
		uint64_t cpus = 0;

		for (size_t i = 0; i < plan->node_count; i++)
			if (plan->nodes[i].memory_node == node->memory_node)
				cpus += nd_cpuset_count(&plan->nodes[i].cpus);
		total += nd_cpuset_count(&node->cpus) * buffer;
		if (nd_limits_check_memory(cpus * buffer, node->memory_node, err) < 0)
			return nd_wrap(err,
				       "a buffer of %s for each of %" PRIu64
				       " CPUs is too big for node %d; make it smaller",
				       nd_size_format(buffer).text, cpus,
				       MAX(node->memory_node, 0));
	}
	if (nd_limits_check_memory(total, ND_NO_NODE, err) < 0)
		return nd_wrap(err, "a buffer of %s for each CPU is too big; make it smaller",
			       nd_size_format(buffer).text);
	return 0;
}

static int check_clock(const char *clock, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *clocks = nd_tracefs_read(NULL, "trace_clock", err);
	char known[256] = "";

	if (!clocks)
		return err->code;
	for (char *rest = clocks, *name; (name = strsep(&rest, " []\n"));) {
		if (strcmp(name, clock) == 0)
			return 0;
		if (*name)
			snprintf(strchr(known, '\0'), sizeof(known) - strlen(known), "%s%s",
				 *known ? ", " : "", name);
	}
	return nd_reject(err, -EINVAL, "this kernel has no clock '%s'; it has %s", clock, known);
}

static int check_settings(struct nd_ftrace_events *events, const struct nd_plan *plan,
			  const struct nd_ftrace_settings *settings, struct nd_error *err)
{
	if (nd_tracefs_reach(err) < 0 || nd_ftrace_events_find(events, settings, err) < 0 ||
	    check_clock(settings->clock, err) < 0)
		return err->code;
	return check_memory(plan, settings->buffer, err);
}

int nd_ftrace_check(const struct nd_plan *plan, const struct nd_ftrace_settings *settings,
		    const struct nd_flight_settings *flight, struct nd_error *err)
{
	ND_CLEANUP(nd_ftrace_events_deinit) struct nd_ftrace_events events = {0};
	int r = check_settings(&events, plan, settings, err);

	for (size_t i = 0; r == 0 && i < flight->trigger_count; i++)
		r = nd_trigger_check(&flight->triggers[i], err);
	return r < 0 ? nd_wrap(err, "ftrace") : 0;
}

static int create(struct nd_ftrace_instance *instance, const char *given_name, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int lock = nd_ftrace_lock_and_reclaim(err);
	uint32_t tag = 0;
	char name[64];

	if (lock < 0)
		return lock;
	getrandom(&tag, sizeof(tag), 0);
	snprintf(name, sizeof(name), ND_INSTANCE_NAME_FORMAT, getpid(), tag);
	instance->handle = tracefs_instance_create(given_name ?: name);
	if (!instance->handle)
		return nd_fail(err, -errno, "making an instance in tracefs");
	instance->tracing_on_fd = nd_tracefs_open(instance->handle, "tracing_on", O_WRONLY, err);
	return MIN(instance->tracing_on_fd, 0);
}

/* An instance inherits the top-level options, which somebody else chose. `overwrite` is needed
 * because only that mode marks where events were lost. */
static int set_options(struct tracefs_instance *handle, struct nd_error *err)
{
	static const char *const options[] = {"overwrite", "markers", "record-cmd",
					      "disable_on_free"};

	for (size_t i = 0; i < ND_ARRAY_SIZE(options); i++)
		if (nd_tracefs_write(handle, "trace_options", options[i], err) < 0)
			return err->code;
	tracefs_option_disable(handle, TRACEFS_OPTION_STACKTRACE);
	tracefs_option_disable(handle, TRACEFS_OPTION_USERSTACKTRACE);
	tracefs_option_disable(handle, TRACEFS_OPTION_PAUSE_ON_TRACE);
	return 0;
}

static clockid_t posix_clock_of(const char *clock)
{
	static const struct {
		const char *name;
		clockid_t id;
	} clocks[] = {{"mono", CLOCK_MONOTONIC},
		      {"mono_raw", CLOCK_MONOTONIC_RAW},
		      {"boot", CLOCK_BOOTTIME},
		      {"tai", CLOCK_TAI}};

	for (size_t i = 0; i < ND_ARRAY_SIZE(clocks); i++)
		if (strcmp(clock, clocks[i].name) == 0)
			return clocks[i].id;
	return ND_NO_CLOCK;
}

static unsigned count_cpus(struct tracefs_instance *handle)
{
	char folder[32];

	for (unsigned cpu = 0;; cpu++) {
		snprintf(folder, sizeof(folder), "per_cpu/cpu%u", cpu);
		if (!tracefs_dir_exists(handle, folder))
			return cpu;
	}
}

static void describe_rings(struct nd_ftrace_instance *instance,
			   const struct nd_ftrace_settings *settings)
{
	struct nd_ftrace_ring_info *rings = &instance->rings;
	long long page_kib = getpagesize() / (long long)ND_KIB;
	struct rlimit limit;

	/* Linux 6.8 made it variable. */
	tracefs_instance_file_read_number(instance->handle, "buffer_subbuf_size_kb", &page_kib);
	rings->page_size = (size_t)page_kib * ND_KIB;
	rings->page_count = MAX(settings->buffer / rings->page_size, 2 * BATCHES_PER_RING);
	rings->max_file_size = getrlimit(RLIMIT_FSIZE, &limit) < 0 ? UINT64_MAX : limit.rlim_cur;
	rings->batch_pages =
		MIN(rings->page_count / BATCHES_PER_RING,
		    MAX(MIN(MAX_BATCH, rings->max_file_size / 4) / rings->page_size, 1));
	rings->cpu_count = count_cpus(instance->handle);
	rings->clock = posix_clock_of(settings->clock);
}

static int configure_rings(struct nd_ftrace_instance *instance,
			   const struct nd_ftrace_settings *settings, struct nd_error *err)
{
	const struct nd_ftrace_ring_info *rings = &instance->rings;
	char number[24];

	describe_rings(instance, settings);
	snprintf(number, sizeof(number), "%zu", rings->page_count * rings->page_size / ND_KIB);
	if (nd_tracefs_write(instance->handle, "buffer_size_kb", number, err) < 0)
		return nd_wrap(err, "the buffer is too big; make it smaller");

	/* One page more, so that reading a batch leaves the page being written alone. */
	snprintf(number, sizeof(number), "%zu",
		 howmany(100 * (rings->batch_pages + 1), rings->page_count));
	return nd_tracefs_write(instance->handle, "buffer_percent", number, err);
}

int nd_ftrace_instance_init(struct nd_ftrace_instance *instance, const struct nd_plan *plan,
			    const struct nd_ftrace_settings *settings, const char *name,
			    struct nd_error *err)
{
	*instance = (struct nd_ftrace_instance){.tracing_on_fd = -1, .free_buffer_fd = -1};
	if (check_settings(&instance->events, plan, settings, err) < 0 ||
	    create(instance, name, err) < 0 ||
	    nd_tracefs_write(instance->handle, "tracing_on", "0", err) < 0 ||
	    set_options(instance->handle, err) < 0)
		return err->code;
	instance->free_buffer_fd = nd_tracefs_open(instance->handle, "free_buffer", O_WRONLY, err);
	if (instance->free_buffer_fd < 0 ||
	    nd_tracefs_write(instance->handle, "trace_clock", settings->clock, err) < 0 ||
	    configure_rings(instance, settings, err) < 0 ||
	    nd_ftrace_scope_set(instance->handle, &instance->events, settings, err) < 0 ||
	    nd_ftrace_audit_prepare(instance, err) < 0)
		return err->code;
	return nd_ftrace_events_enable(&instance->events, instance->handle, err);
}

/* Writing the clock would empty the rings, and writing their size would stop them for a moment. */
int nd_ftrace_instance_adopt(struct nd_ftrace_instance *instance,
			     const struct nd_ftrace_settings *settings, const char *name,
			     const struct nd_passed_fds *kept, struct nd_error *err)
{
	*instance = (struct nd_ftrace_instance){.handle = tracefs_instance_alloc(NULL, name),
						.tracing_on_fd = kept->fds[0],
						.free_buffer_fd = kept->fds[1]};
	if (!instance->handle)
		return nd_fail(err, -errno, "finding the instance %s", name);
	nd_ftrace_reclaim_helpers(name);
	describe_rings(instance, settings);
	if (nd_ftrace_events_find(&instance->events, settings, err) < 0 ||
	    set_options(instance->handle, err) < 0 || nd_ftrace_audit_prepare(instance, err) < 0)
		return err->code;
	return nd_ftrace_events_enable(&instance->events, instance->handle, err);
}

/* A holder takes a moment to close its descriptors. */
static int destroy(const struct nd_ftrace_instance *instance)
{
	const uint64_t deadline = nd_now() + (instance->is_held ? HOLDER_MARGIN : 0);
	int r;

	while ((r = tracefs_instance_destroy(instance->handle)) < 0 && errno == EBUSY &&
	       nd_now() < deadline)
		nanosleep(&(struct timespec){.tv_nsec = ND_MILLISECOND}, NULL);
	return r;
}

void nd_ftrace_instance_deinit(struct nd_ftrace_instance *instance, bool stays)
{
	nd_closep(&instance->free_buffer_fd);
	nd_closep(&instance->tracing_on_fd);
	if (instance->handle && !stays && destroy(instance) < 0 && errno != ENOENT &&
	    errno != ENODEV)
		nd_log_warning(
			"the ftrace instance %s stays, stopped and empty, until the next start: %m",
			tracefs_instance_get_name(instance->handle));
	tracefs_instance_free(ND_TAKE(instance->handle));
	nd_ftrace_events_deinit(&instance->events);
	for (size_t i = 0; i < ND_INSTANCE_SETTINGS; i++)
		free(ND_TAKE(instance->settings[i]));
}

int nd_ftrace_instance_switch(struct nd_ftrace_instance *instance, bool on, struct nd_error *err)
{
	if ((on ? tracefs_trace_on_fd(instance->tracing_on_fd)
		: tracefs_trace_off_fd(instance->tracing_on_fd)) < 0)
		return nd_fail(err, -errno, "turning tracing %s", on ? "on" : "off");

	/* Writers cannot be preempted, so an RCU grace period outlasts them. With nohz_full,
	 * membarrier is unavailable. */
	if (!on && syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) < 0)
		nanosleep(&(struct timespec){.tv_nsec = WRITERS_MARGIN}, NULL);
	return 0;
}
