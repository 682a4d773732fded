/* SPDX-License-Identifier: GPL-2.0-only */
/* How `recover` tells whole packets from torn ones, with the real decoder. */
#include "common/macros.h"
#include "consumerd/tools/recover/survey/validator.h"
#include "tests/unit/made_trace.h"
#include "tests/unit/unit.h"

#include <string.h>

enum {
	COUNT = 5
};

static struct nd_validator validator;
static struct made_packet made[COUNT];
static struct nd_found_packet found[COUNT];

static int set_up(void **state)
{
	struct nd_error err;

	for (unsigned i = 0; i < COUNT; i++) {
		made[i] = made_packet(i, 10, 0);
		found[i] = (struct nd_found_packet){made[i].header, .bytes = (uint8_t *)&made[i]};
	}
	return nd_decoder_init(&validator.decoder, ND_DECODER_FORKS, "/tmp", &err);
}

static int tear_down(void **state)
{
	nd_decoder_deinit(&validator.decoder);
	return 0;
}

/* A letter for each packet: whole, torn or undescribed. */
static void check_verdicts(const char *metadata, const char *expected)
{
	const struct nd_bytes text = {(char *)metadata, strlen(metadata)};
	char verdicts[COUNT + 1] = "";
	struct nd_error err;

	assert_int_equal(nd_validator_use_metadata(&validator, &text, &err), 0);
	assert_int_equal(nd_validate_packets(&validator, -1, found, COUNT, &err), 0);
	for (unsigned i = 0; i < COUNT; i++)
		verdicts[i] = "wtu"[found[i].verdict];
	assert_string_equal(verdicts, expected);
}

static void only_the_torn_packets_of_a_batch_are_rejected(void **state)
{
	memset(&made[1].events[6], 0, 4 * sizeof(*made[1].events));
	made[4].events[9].time = made[4].header.end + 1;
	check_verdicts(made_metadata, "wtwwt");
}

static void an_event_that_the_metadata_lacks_is_not_damage(void **state)
{
	made[2].events[3].id = 5;
	check_verdicts(made_metadata, "wwuww");
}

static void metadata_that_does_not_parse_condemns_no_packet(void **state)
{
	check_verdicts("trace { nonsense", "uuuuu");
}

static void an_open_packet_ends_with_its_last_event(void **state)
{
	found[4].open = true;
	found[4].header.end = found[4].header.begin;
	check_verdicts(made_metadata, "wwwww");
	assert_int_equal(found[4].header.end, made[4].events[9].time);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(only_the_torn_packets_of_a_batch_are_rejected,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(an_event_that_the_metadata_lacks_is_not_damage,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(metadata_that_does_not_parse_condemns_no_packet,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(an_open_packet_ends_with_its_last_event, set_up,
						tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
