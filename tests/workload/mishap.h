/* SPDX-License-Identifier: GPL-2.0-only */
/* Ways for a program to stop or die inside an event. */
#pragma once

struct mishap {
	int signal;
	unsigned step;
	enum {
		MISHAP_PASSES,
		MISHAP_SPINS, /* until SIGUSR1, or for two minutes */
		MISHAP_SLEEPS,
	} lingering;
};

/* Memory that has the mishap when the tracer copies it, which is between reserve and commit. */
const char *mishap_set_trap(const struct mishap *mishap);

/* Between these, the thread runs an instruction at a time, and has the mishap after the `step`th
 * that changes a ring. Nobody else may change one meanwhile. x86-64 only. */
void mishap_begin_stepping(const struct mishap *mishap);
void mishap_end_stepping(void);
