/* SPDX-License-Identifier: GPL-2.0-only */
#include "tests/fuzz/host.h"

#include "tests/fuzz/scratch.h"
#include "tests/fuzz/target.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct fuzz_host host;

static void stop(void)
{
	nd_engine_stop(host.engine);
	nd_loop_free(host.loop);
	nd_plan_free(host.plan);
}

void host_start(const char *config)
{
	struct nd_error err;
	struct nd_io *io;

	scratch_write("config.yaml", config, strlen(config));
	require(nd_plan_load(&host.plan, "config.yaml", &err) == 0);
	require(unlink("config.yaml") == 0);
	require(nd_io_sync_new(&io, &err) == 0 && nd_loop_new(&host.loop, io, &err) == 0);
	require(nd_engine_start(&host.engine, host.plan, host.loop, &err) == 0);
	require(atexit(stop) == 0);
}
