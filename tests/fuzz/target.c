/* SPDX-License-Identifier: GPL-2.0-only */
#include "tests/fuzz/target.h"

#include "common/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

/* Nearly every input is refused, and would say so. */
__attribute__((constructor)) static void silence_log(void)
{
	nd_log_set_level(LOG_CRIT);
}

void fuzz_fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
	abort();
}

struct fuzz_input fuzz_take_bytes(struct fuzz_input *input, size_t size)
{
	struct fuzz_input taken = {input->bytes, MIN(size, input->size)};

	input->bytes += taken.size;
	input->size -= taken.size;
	return taken;
}

uint64_t fuzz_take_number(struct fuzz_input *input, size_t width)
{
	struct fuzz_input taken = fuzz_take_bytes(input, width);
	uint64_t number = 0;

	for (size_t i = 0; i < taken.size; i++)
		number |= (uint64_t)taken.bytes[i] << 8 * i;
	return number;
}
