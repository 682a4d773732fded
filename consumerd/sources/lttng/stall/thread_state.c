/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/stall/thread_state.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/macros.h"
#include "common/text.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum {
	SEARCHED_STACK = 64 * 1024,
	KERNEL_FLAGS = 0x10 | 0x200000, /* PF_IO_WORKER and PF_KTHREAD */
};

struct system_call {
	long number;
	uint64_t arguments[6], stack_pointer;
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
/* While such a call waits, `status` shows its mask and not the thread's. */
static bool replaces_mask(const struct system_call *call)
{
	switch (call->number) {
	case SYS_rt_sigsuspend:
	case SYS_rt_sigtimedwait:
		return true;
	case SYS_ppoll:
		return call->arguments[3] != 0;
	case SYS_epoll_pwait:
	case SYS_epoll_pwait2:
	case SYS_io_uring_enter:
		return call->arguments[4] != 0;
	case SYS_pselect6:
	case SYS_io_pgetevents:
		return call->arguments[5] != 0;
	default:
		return false;
	}
}

/* The kernel's frame has the user code segment, and points at the registers saved just above it.
 * One that a returned handler left behind is told apart by the mask, which that restored. */
static bool is_live_signal_frame(const uint8_t *bytes, uint64_t address, uint64_t blocked)
{
	const uint16_t user_code_segment = 0x33;
	const uint64_t nearby = 1024;
	mcontext_t machine;
	uint64_t mask;

	memcpy(&machine, bytes + offsetof(ucontext_t, uc_mcontext), sizeof(machine));
	memcpy(&mask, bytes + offsetof(ucontext_t, uc_sigmask), sizeof(mask));
	return (uint16_t)machine.gregs[REG_CSGSFS] == user_code_segment &&
	       (uintptr_t)machine.fpregs - address < nearby && (blocked & ~mask) != 0;
}
#else
static bool replaces_mask(const struct system_call *call)
{
	return false;
}

static bool is_live_signal_frame(const uint8_t *bytes, uint64_t address, uint64_t blocked)
{
	return false;
}
#endif

/* A handler may have interrupted an event. While it runs its signal is blocked, though perhaps no
 * longer caught. Where the mask is hidden, any frame counts. */
static enum nd_activity look_for_handler(struct nd_thread_id id,
					 const struct nd_proc_status *status,
					 const struct system_call *call)
{
	const ssize_t frame_size = offsetof(ucontext_t, uc_sigmask) + sizeof(uint64_t);
	uint64_t blocked = replaces_mask(call) ? UINT64_MAX : status->blocked_signals;
	uint64_t start = ND_ROUND_UP(call->stack_pointer, sizeof(uint64_t));

	if (blocked == 0)
		return ND_THREAD_IN_SYSTEM_CALL;

	ND_CLEANUP(nd_closep) int memory = nd_proc_open(id, "mem");
	ND_CLEANUP(nd_freep) uint8_t *stack = malloc(SEARCHED_STACK);
	ssize_t size =
		memory >= 0 && stack ? pread(memory, stack, SEARCHED_STACK, (off_t)start) : -1;
	if (size <= 0)
		return ND_THREAD_ASLEEP_UNSEEN;
	for (ssize_t at = 0; at + frame_size <= size; at += sizeof(uint64_t))
		if (is_live_signal_frame(stack + at, start + at, blocked))
			return ND_THREAD_IN_HANDLER;
	return ND_THREAD_IN_SYSTEM_CALL;
}

static bool sleeps_interruptibly(struct nd_thread_id id)
{
	struct nd_proc_text stat;

	nd_proc_read(id, "stat", &stat);

	const char *name_end = strrchr(stat.text, ')');
	return name_end && nd_starts_with(name_end, ") S");
}

/* A frozen thread has state S too. One that was thawed before we looked at its cgroup has not. */
static enum nd_activity judge_unseen_sleep(struct nd_thread_id id)
{
	int frozen = nd_proc_is_frozen(id);

	if (frozen != 0)
		return frozen > 0 ? ND_THREAD_FROZEN : ND_THREAD_MAYBE_FROZEN;
	return sleeps_interruptibly(id) ? ND_THREAD_ASLEEP_UNSEEN : ND_THREAD_RUNNABLE;
}

/* Yama closes `syscall` to all but a parent, and leaves `wchan` open. */
static enum nd_activity locate_sleep(struct nd_thread_id id, const struct nd_proc_status *status)
{
	struct nd_proc_text function, line;
	struct system_call call;
	uint64_t *arguments = call.arguments;

	nd_proc_read(id, "wchan", &function);
	if (names_any(function.text, freezer_waits))
		return ND_THREAD_FROZEN;
	if (nd_proc_read(id, "syscall", &line) < 0)
		return names_any(function.text, system_call_waits) ? ND_THREAD_IN_SYSTEM_CALL
								   : ND_THREAD_ASLEEP_UNSEEN;
	if (line.text[0] == '-')
		return ND_THREAD_IN_FAULT;
	if (sscanf(line.text, "%ld %*x %*x %*x %" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64,
		   &call.number, &arguments[3], &arguments[4], &arguments[5],
		   &call.stack_pointer) != 5)
		return ND_THREAD_RUNNABLE;
	return look_for_handler(id, status, &call);
}

static enum nd_activity activity_of(struct nd_thread_id id, char state)
{
	struct nd_proc_status status;

	if (state == 'Z' || state == 'X')
		return ND_THREAD_EXITED;

	int r = nd_proc_read_status(id, &status);
	if (r < 0)
		return nd_proc_says_gone(r) ? ND_THREAD_EXITED : ND_THREAD_UNREADABLE;
	if (state == 't' || status.tracer != 0)
		return ND_THREAD_TRACED;
	if (state == 'T')
		return ND_THREAD_STOPPED;
	if (state == 'R')
		return ND_THREAD_RUNNABLE;

	/* A writer signals a finished packet from inside its event, and can wait for the pipe's
	 * lock. */
	enum nd_activity sleep = locate_sleep(id, &status);
	if (state != 'S' && (sleep == ND_THREAD_IN_SYSTEM_CALL || sleep == ND_THREAD_ASLEEP_UNSEEN))
		return ND_THREAD_HELD_IN_KERNEL;
	return sleep == ND_THREAD_ASLEEP_UNSEEN ? judge_unseen_sleep(id) : sleep;
}

struct nd_thread_state nd_thread_state_read(struct nd_thread_id id)
{
	struct nd_thread_state seen = {.activity = ND_THREAD_UNREADABLE};
	struct nd_proc_text stat;
	uint64_t ticks;
	unsigned flags;
	char state;

	if (nd_proc_says_gone(nd_proc_read(id, "stat", &stat)))
		return (struct nd_thread_state){.activity = ND_THREAD_EXITED};

	const char *name_end = strrchr(stat.text, ')');
	if (!name_end || sscanf(name_end,
				") %c %*s %*s %*s %*s %*s %u %*s %*s %*s %*s %" SCNu64
				" %*s %*s %*s %*s %*s %*s %*s %" SCNu64,
				&state, &flags, &ticks, &seen.born) != 4)
		return seen;
	seen.user_time = ticks * (ND_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
	seen.activity = flags & KERNEL_FLAGS ? ND_THREAD_OF_KERNEL : activity_of(id, state);
	return seen;
}
