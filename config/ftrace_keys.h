/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "config/value.h"

nd_value_reader nd_read_ftrace; /* into struct nd_ftrace_settings */
