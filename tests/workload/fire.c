/* SPDX-License-Identifier: GPL-2.0-only */
/* For each line of its input: emits the LTTng event "trigger N", fires the flight recorder with
 * that reason, and prints the nanoseconds that firing took. Given a shell command, it runs that in
 * place of the call. */
#include "common/clock.h"

#include <err.h>
#include <inttypes.h>
#include <lttng/tracef.h>
#include <numadrain/fire.h>

int main(int argc, char **argv)
{
	const char *command = argc > 1 ? argv[1] : NULL;
	int recorder = command ? -1 : numadrain_open(NULL);
	char line[64], reason[32];

	if (!command && recorder < 0)
		err(1, "opening the flight recorder");
	for (unsigned number = 0; fgets(line, sizeof(line), stdin); number++) {
		snprintf(reason, sizeof(reason), "trigger %u", number);
		lttng_ust_tracef("%s", reason);

		uint64_t start = nd_now();
		// NOLINTNEXTLINE(cert-env33-c): it is what the call is compared with
		if (command ? system(command) != 0 : numadrain_fire(recorder, reason) < 0)
			err(1, "firing");
		printf("%" PRIu64 "\n", nd_now() - start);
		fflush(stdout);
	}
	return 0;
}
