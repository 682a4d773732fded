/* SPDX-License-Identifier: GPL-2.0-only */
/* Functions that the linker puts between the engine and its libraries. meson.build lists them. */
#pragma once

#include "tests/unit/faults/injector.h"
#include "tests/unit/wrap.h"

#define FAILS(name, family, error) (injector_judge(#name, family, error) == VERDICT_FAIL)

/* Defines one that either returns -1 or passes the call on. */
#define WRAP_CALL(type, name, error, parameters, arguments)                          \
	WRAP(type, name, parameters)                                                 \
	{                                                                            \
		return FAILS(name, FAMILY_OTHER, error) ? -1 : REAL(name) arguments; \
	}
