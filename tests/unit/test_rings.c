/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/units.h"
#include "consumerd/tools/record/rings.h"
#include "tests/unit/unit.h"

static void sizes_rings_for_the_machine(void **state)
{
	static const struct {
		struct nd_ring_room room;
		struct nd_rings asked, chosen;
	} cases[] = {
		{{4, 16 * ND_GIB}, {0, 0}, {4 * ND_MIB, 8}},
		{{512, 2048 * ND_GIB}, {0, 0}, {512 * ND_KIB, 8}},
		{{4, 512 * ND_MIB}, {0, 0}, {ND_MIB, 8}},
		{{128, ND_GIB}, {0, 0}, {64 * ND_KIB, 8}},
		{{4, 512 * ND_MIB}, {0, 64}, {128 * ND_KIB, 64}},
		{{4, 512 * ND_MIB}, {2 * ND_MIB, 0}, {2 * ND_MIB, 4}},
		{{4, 512 * ND_MIB}, {8 * ND_MIB, 4}, {8 * ND_MIB, 4}},
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(cases); i++) {
		struct nd_rings rings = cases[i].asked;
		struct nd_error err;

		assert_int_equal(nd_rings_choose(&rings, &cases[i].room, &err), 0);
		assert_int_equal(rings.subbuf_size, cases[i].chosen.subbuf_size);
		assert_int_equal(rings.subbuf_count, cases[i].chosen.subbuf_count);
	}
}

static void names_the_limit_that_rings_exceed(void **state)
{
	struct nd_rings rings = {16 * ND_MIB, 8};
	struct nd_error err;

	assert_true(nd_rings_choose(&rings, &(struct nd_ring_room){4, 256 * ND_MIB}, &err) < 0);
	assert_contains(err.text, "need 512 MiB of memory; the limit is 256 MiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_rings_for_the_machine),
		cmocka_unit_test(names_the_limit_that_rings_exceed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
