/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stall/sighting.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/macros.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

enum {
	SEARCHED_STACK = 64 * 1024,
	IO_WORKER_FLAG = 0x10, /* the kernel's PF_IO_WORKER */
};

/* Parts of the names of kernel functions, as `wchan` gives them. */
static const char *const freezer_waits[] = {"freezer", "refrigerator", "get_signal", NULL};
static const char *const system_call_waits[] = {
	"futex",	   "nanosleep",	 "poll",	 "select", "pipe_read",
	"unix_stream",	   "wait_woken", "sk_wait_data", "accept", "wait_for_more_packets",
	"do_sigtimedwait", "do_wait",	 NULL,
};

static bool names_any(const char *function, const char *const *parts)
{
	while (*parts && !strstr(function, *parts))
		parts++;
	return *parts;
}

#ifdef __x86_64__
/* The kernel's frame has the user code segment, and points at the registers saved just above it.
 * One that a returned handler left behind is told apart by the mask, which that restored. */
static bool is_live_signal_frame(const uint8_t *bytes, uint64_t address, uint64_t handling)
{
	const uint16_t user_code_segment = 0x33;
	const uint64_t nearby = 1024;
	mcontext_t machine;
	uint64_t mask;

	memcpy(&machine, bytes + offsetof(ucontext_t, uc_mcontext), sizeof(machine));
	memcpy(&mask, bytes + offsetof(ucontext_t, uc_sigmask), sizeof(mask));
	return (uint16_t)machine.gregs[REG_CSGSFS] == user_code_segment &&
	       (uintptr_t)machine.fpregs - address < nearby && (handling & ~mask) != 0;
}
#else
static bool is_live_signal_frame(const uint8_t *bytes, uint64_t address, uint64_t handling)
{
	return false;
}
#endif

/* A handler may have interrupted an event. While it runs, its signal is blocked. */
static enum nd_activity look_for_handler(struct nd_thread_id id, const struct nd_proc_text *status,
					 uint64_t stack_pointer)
{
	const ssize_t frame_size = offsetof(ucontext_t, uc_sigmask) + sizeof(uint64_t);
	uint64_t handling = strtoull(nd_proc_status_value(status, "SigBlk"), NULL, 16) &
			    strtoull(nd_proc_status_value(status, "SigCgt"), NULL, 16);
	uint64_t start = ND_ROUND_UP(stack_pointer, sizeof(uint64_t));

	if (handling == 0)
		return ND_THREAD_IN_SYSTEM_CALL;

	ND_CLEANUP(nd_closep) int memory = nd_proc_open(id, "mem");
	ND_CLEANUP(nd_freep) uint8_t *stack = malloc(SEARCHED_STACK);
	ssize_t size =
		memory >= 0 && stack ? pread(memory, stack, SEARCHED_STACK, (off_t)start) : -1;
	if (size <= 0)
		return ND_THREAD_ASLEEP_UNSEEN;
	for (ssize_t at = 0; at + frame_size <= size; at += sizeof(uint64_t))
		if (is_live_signal_frame(stack + at, start + at, handling))
			return ND_THREAD_IN_HANDLER;
	return ND_THREAD_IN_SYSTEM_CALL;
}

/* Yama closes `syscall` to all but a parent, and leaves `wchan` open. */
static enum nd_activity locate_sleep(struct nd_thread_id id, const struct nd_proc_text *status)
{
	struct nd_proc_text function, call;
	uint64_t stack_pointer;

	nd_proc_read(id, "wchan", &function);
	if (names_any(function.text, freezer_waits))
		return ND_THREAD_FROZEN;
	if (nd_proc_read(id, "syscall", &call) < 0)
		return names_any(function.text, system_call_waits) ? ND_THREAD_IN_SYSTEM_CALL
								   : ND_THREAD_ASLEEP_UNSEEN;
	if (call.text[0] == '-')
		return ND_THREAD_IN_FAULT;
	if (sscanf(call.text, "%*d %*x %*x %*x %*x %*x %*x %" SCNx64, &stack_pointer) != 1)
		return ND_THREAD_RUNNABLE;
	return look_for_handler(id, status, stack_pointer);
}

static enum nd_activity activity_of(struct nd_thread_id id, char state)
{
	struct nd_proc_text status;

	if (state == 'Z' || state == 'X')
		return ND_THREAD_EXITED;

	int r = nd_proc_read(id, "status", &status);
	if (r < 0)
		return nd_proc_says_gone(r) ? ND_THREAD_EXITED : ND_THREAD_UNREADABLE;
	if (state == 't' || strtol(nd_proc_status_value(&status, "TracerPid"), NULL, 10) != 0)
		return ND_THREAD_TRACED;
	if (state == 'T')
		return ND_THREAD_STOPPED;
	if (state == 'R')
		return ND_THREAD_RUNNABLE;

	/* A writer signals a finished packet from inside its event, and can wait for the pipe's
	 * lock. */
	enum nd_activity sleep = locate_sleep(id, &status);
	return sleep == ND_THREAD_IN_SYSTEM_CALL && state != 'S' ? ND_THREAD_HELD_IN_KERNEL : sleep;
}

struct nd_sighting nd_sight_thread(struct nd_thread_id id)
{
	struct nd_sighting seen = {.activity = ND_THREAD_UNREADABLE};
	struct nd_proc_text stat;
	uint64_t ticks;
	unsigned flags;
	char state;

	if (nd_proc_says_gone(nd_proc_read(id, "stat", &stat)))
		return (struct nd_sighting){.activity = ND_THREAD_EXITED};

	const char *name_end = strrchr(stat.text, ')');
	if (!name_end || sscanf(name_end,
				") %c %*s %*s %*s %*s %*s %u %*s %*s %*s %*s %" SCNu64
				" %*s %*s %*s %*s %*s %*s %*s %" SCNu64,
				&state, &flags, &ticks, &seen.born) != 4)
		return seen;
	seen.user_time = ticks * (ND_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
	seen.activity = flags & IO_WORKER_FLAG ? ND_THREAD_OF_KERNEL : activity_of(id, state);
	return seen;
}
