/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "consumerd/net/collector/connection.h"

/* A real collector under the stepper, which stores in "output". */
extern struct nd_collector *collector;

void collecting_start(void);
void collecting_stop(void);

/* Returns the sender's end of a new connection. */
int collecting_connect(void);

/* The one file of that name in its output. Fails the test unless there is one. */
const char *collecting_find(const char *name);

/* The packets that the journal of the stream "chan_0" gives as lost on the way. */
uint64_t collecting_missed_packets(void);
