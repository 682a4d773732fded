/* SPDX-License-Identifier: GPL-2.0-only */
/* An LTTng-UST getcpu plug-in that sends every event to the ring of CPU $CHOSEN_CPU. */
#include <lttng/ust-getcpu.h>
#include <stdlib.h>

void lttng_ust_getcpu_plugin_init(void);

static int cpu;

static int get_cpu(void)
{
	return cpu;
}

void lttng_ust_getcpu_plugin_init(void)
{
	const char *chosen = getenv("CHOSEN_CPU");

	cpu = chosen ? (int)strtol(chosen, NULL, 10) : 0;
	lttng_ust_getcpu_override(get_cpu);
}
