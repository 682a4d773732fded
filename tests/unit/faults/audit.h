/* SPDX-License-Identifier: GPL-2.0-only */
/* Holds a finished run's accounts against its log and its files. */
#pragma once

#include "tests/unit/faults/holdings.h"
#include "tests/unit/faults/rig.h"

/* Fails the test, naming the fault. `before` is from before rig_init. */
void audit(const struct rig *rig, const struct holdings *before);
