/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/ust/guard.h"

#include "common/macros.h"

#include <lttng/ust-sigbus.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

DEFINE_LTTNG_UST_SIGBUS_STATE();

static const int guarded_signals[] = {SIGBUS, SIGSEGV, SIGABRT};
static struct sigaction unguarded[NSIG];
static __thread sigjmp_buf *volatile current_escape;

void nd_guard_set_escape(sigjmp_buf *escape)
{
	current_escape = escape;
}

/* The library's read timer has a thread of its own, which we cannot wrap. Zeros tell it that the
 * ring has no reader, and tell us that the ring is damaged. */
static int put_zeros_at(void *address)
{
	uintptr_t page_size = (uintptr_t)getpagesize();
	char *page = (char *)address - (uintptr_t)address % page_size;

	return mmap(page, page_size, PROT_READ | PROT_WRITE,
		    MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED
		       ? -1
		       : 0;
}

static void handle_fault(int signal, siginfo_t *info, void *context)
{
	if (current_escape) {
		/* The library was inside its own guard, and will not get to leave it. */
		lttng_ust_sigbus_state.jmp_ready = 0;
		CDS_INIT_LIST_HEAD(&lttng_ust_sigbus_state.head);
		siglongjmp(*current_escape, 1);
	}
	if (signal == SIGBUS && info->si_code == BUS_ADRERR && put_zeros_at(info->si_addr) == 0)
		return;

	sigaction(signal, &unguarded[signal], NULL);
	if (info->si_code <= 0)
		raise(signal); /* it was sent, so returning would not bring it back */
}

void nd_guard_install(void)
{
	struct sigaction action = {.sa_sigaction = handle_fault,
				   .sa_flags = SA_SIGINFO | SA_NODEFER};

	for (size_t i = 0; i < ND_ARRAY_SIZE(guarded_signals); i++)
		sigaction(guarded_signals[i], &action, &unguarded[guarded_signals[i]]);
}
