/* SPDX-License-Identifier: GPL-2.0-only */
/* Reaching a running engine through its control socket. */
#pragma once

#include "config/config.h"
#include "consumerd/engine/loop/acceptor.h"

/* Begins every request. Later versions go on answering this one. */
struct nd_control_request {
	uint32_t version;
	uint32_t kind;
};

enum {
	ND_CONTROL_VERSION = 1,
	ND_CONTROL_STATUS = 1, /* answered with JSON text, up to the end of the stream */
	ND_CONTROL_FOLLOW = 3, /* see formats/dat/feed.h */
	ND_CONTROL_SNAPSHOT = 4,
	/* Closes the flight recorder. The stream ends once the pending snapshots are written. */
	ND_CONTROL_LAST_SNAPSHOTS = 5,
	ND_CONTROL_ATTACH = 6,	  /* see attachment.h */
	ND_CONTROL_TAKE_OVER = 7, /* see control_server.h */
	ND_CONTROL_RESTART = 8,	  /* likewise */
};

struct nd_control_snapshot_request {
	char reason[256];
};

struct nd_control_snapshot_reply {
	struct nd_error error;
	char folder[PATH_MAX]; /* "" if there is none; at a collector, only its name */
	char collector[336];   /* "" if it is here */
};

struct nd_control_path {
	char text[sizeof((struct nd_service_settings){0}.control)];
};

/* The `control` key, or else the usual place for this user. */
struct nd_control_path nd_control_path(const struct nd_service_settings *settings);

/* Socket paths that `record --flight` puts in the environment of its command. */
#define ND_CONTROL_VARIABLE "NUMADRAIN_CONTROL"
#define ND_FIRE_VARIABLE "NUMADRAIN_FIRE"

/* Added to the control socket's path to name the fire socket, unless the `socket` key is set. */
#define ND_FIRE_SOCKET_SUFFIX ".fire"

/* A collector has a usual place of its own, so that it can run beside the service. */
struct nd_control_path nd_collector_control_path(const struct nd_service_settings *settings);

/* The collector's path if the settings have `collect` and no `relay`, or else the service's. */
struct nd_control_path nd_usual_control_path(const struct nd_service_settings *settings);

/* Sends the request and returns the socket, on which calls time out after a few seconds. Fails with
 * -ENOENT or -ECONNREFUSED if nobody listens. Only root talks to another user's engine. */
int nd_control_connect(const char *path, uint32_t kind, struct nd_error *err);

/* The same, for a request whose answer may take any time. */
int nd_control_request(const char *path, uint32_t kind, struct nd_error *err);

/* control_socket.c: the listening end of the control socket.
 *
 * Threads: that of `loop`. */

/* All zero is closed. */
struct nd_control_socket {
	struct nd_acceptor acceptor; /* set its `connected` */
	struct nd_control_path path;
};

/* Fails with -EADDRINUSE if another engine listens there. Sets `last_owner` if a process does,
 * even one that has been killed and lingers, or if one is still stopping. */
int nd_control_socket_open(struct nd_control_socket *control, struct nd_loop *loop,
			   const struct nd_service_settings *settings, bool of_collector,
			   pid_t *last_owner, struct nd_error *err);

/* Removes it. Safe to repeat. */
void nd_control_socket_close(struct nd_control_socket *control);
