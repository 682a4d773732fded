/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading the configuration again. That looks at every disk, which can hang, so it is done on a
 * thread of its own.
 *
 * Threads: that of `loop`, which must keep running while `running` is set. */
#pragma once

#include "consumerd/engine/engine.h"

struct nd_reload {
	/* The engine has the new routes. After a failure, which is logged, nothing has changed and
	 * `settings` is NULL. */
	void (*ended)(struct nd_reload *reload, const struct nd_service_settings *settings);
	struct nd_sender *sender; /* these two may be NULL */
	struct nd_collector *collector;
	bool running;

	struct nd_engine *engine;
	struct nd_loop *loop;
	const char *config_path;
	bool asked_again;
	pthread_t thread;
	struct nd_task loaded;
	struct nd_plan *plan;		    /* NULL after a failure */
	struct nd_credentials *credentials; /* of either; NULL to keep the old ones */
	struct nd_error error;
};

/* Keys whose change needs a restart are named in the log. */
void nd_reload_begin(struct nd_reload *reload, struct nd_engine *engine, struct nd_loop *loop,
		     const char *config_path);
