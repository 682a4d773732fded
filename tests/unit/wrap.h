/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

/* Begins the definition of a function that the linker's --wrap puts in place of `name`. In it,
 * REAL(name) is the original. */
#define WRAP(type, name, parameters)   \
	type __real_##name parameters; \
	type __wrap_##name parameters; \
	type __wrap_##name parameters

#define REAL(name) __real_##name
