/* SPDX-License-Identifier: GPL-2.0-only */
/* What each fuzz target defines, and what they share. See docs/fuzzing.md. */
#pragma once

#include "common/macros.h"

#include <stddef.h>
#include <stdint.h>

/* libFuzzer or replay.c calls this once for each input. Returns 0. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Unlike assert, it is never compiled out, so `condition` may have effects. */
#define require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* What is left of an input. */
struct fuzz_input {
	const uint8_t *bytes;
	size_t size;
};

/* Little-endian, of up to 8 bytes. An input that has run out gives zeros. */
uint64_t fuzz_take_number(struct fuzz_input *input, size_t width);

/* Shorter if the input runs out. */
struct fuzz_input fuzz_take_bytes(struct fuzz_input *input, size_t size);
