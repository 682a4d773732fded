/* SPDX-License-Identifier: GPL-2.0-only */
/* The engine's side of an attachment: being one session daemon's consumer, for one tracer. */
#pragma once

#include "consumerd/engine/engine.h"
#include "consumerd/engine/trace_chunk.h"
#include "consumerd/service/control/attachment.h"

/* Accepts the request, and returns once every file is finished. The calling thread is the
 * connection's control thread. The end of `socket`'s stream makes it finish early. */
int nd_consumer_role_run(struct nd_engine *engine, struct nd_output *output, int socket,
			 const struct nd_attach_request *request, struct nd_error *err);
