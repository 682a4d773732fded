/* SPDX-License-Identifier: GPL-2.0-only */
/* Settings of the whole process. Make these calls before starting any thread. */
#pragma once

#include "common/error.h"

/* Raises its limits, and keeps faults in files and rings from ending it. */
void nd_process_prepare_for_engine(void);

/* Blocks SIGINT, SIGTERM and SIGHUP, and returns a descriptor to read them from. */
int nd_process_take_over_signals(struct nd_error *err);

/* 0 if none is waiting. */
int nd_process_next_signal(int signal_fd);
