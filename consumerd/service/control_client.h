/* SPDX-License-Identifier: GPL-2.0-only */
/* Reaching a running engine through its control socket. */
#pragma once

#include "config/config.h"

/* Begins every request. Later versions go on answering this one. */
struct nd_control_request {
	uint32_t version;
	uint32_t kind;
};

enum {
	ND_CONTROL_VERSION = 1,
	ND_CONTROL_STATUS = 1, /* answered with JSON text, up to the end of the stream */
	ND_CONTROL_ATTACH = 2,
	ND_CONTROL_FOLLOW = 3, /* see dat/feed.h */
};

struct nd_control_path {
	char text[sizeof((struct nd_service_settings){0}.control)];
};

/* The `control` key, or else the usual place for this user. */
struct nd_control_path nd_control_path(const struct nd_service_settings *settings);

/* A collector has a usual place of its own, so that it can run beside the service. */
struct nd_control_path nd_collector_control_path(const struct nd_service_settings *settings);

/* The collector's, if the settings are for nothing else. */
struct nd_control_path nd_usual_control_path(const struct nd_service_settings *settings);

/* Sends the request and returns the socket, on which calls time out after a few seconds. Fails with
 * -ENOENT or -ECONNREFUSED if nobody listens. Only root talks to another user's engine. */
int nd_control_connect(const char *path, uint32_t kind, struct nd_error *err);
