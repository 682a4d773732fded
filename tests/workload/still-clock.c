/* SPDX-License-Identifier: GPL-2.0-only */
/* An LTTng-UST clock plug-in under which time stands still, so that two runs give equal packets. */
#include <lttng/ust-clock.h>
#include <string.h>

void lttng_ust_clock_plugin_init(void);

static uint64_t read_cycles(void)
{
	return 42000;
}

static uint64_t frequency(void)
{
	return 1000;
}

static int identify(char *uuid)
{
	memcpy(uuid, "5711c10c-0000-4000-8000-000000000000", LTTNG_UST_UUID_STR_LEN);
	return 0;
}

static const char *name(void)
{
	return "still";
}

void lttng_ust_clock_plugin_init(void)
{
	lttng_ust_trace_clock_set_read64_cb(read_cycles);
	lttng_ust_trace_clock_set_freq_cb(frequency);
	lttng_ust_trace_clock_set_uuid_cb(identify);
	lttng_ust_trace_clock_set_name_cb(name);
	lttng_ust_trace_clock_set_description_cb(name);
	lttng_ust_enable_trace_clock_override();
}
