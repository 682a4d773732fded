/* SPDX-License-Identifier: GPL-2.0-only */
/* The LTTng session of a recording. These calls block, and talk to the daemon that sessiond.h has
 * chosen. */
#pragma once

#include "consumerd/tools/record/options.h"

#define ND_RECORD_SESSION "numadrain" /* in a private daemon */

/* Starts as zeros. */
struct nd_session {
	char name[64], agents_name[80]; /* "" while there is none */
};

/* Once this returns, a program that starts is traced from before its main function. Discard the
 * session in any case. */
int nd_session_start(struct nd_session *session, const struct nd_record_options *options,
		     const char *folder, struct nd_error *err);

/* Returns once the trace is complete. */
int nd_session_finish(struct nd_session *session, uint64_t *lost_events, struct nd_error *err);

/* Destroys what is left of it. */
void nd_session_discard(struct nd_session *session);
