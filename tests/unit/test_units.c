/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/units.h"
#include "tests/unit/unit.h"

static void reads_sizes_as_people_type_them(void **state)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} cases[] = {
		{"0", 0},
		{"4096", 4096},
		{"512 B", 512},
		{"4k", 4096},
		{"64M", 64 * ND_MIB},
		{"64Mi", 64 * ND_MIB},
		{" 64 MiB ", 64 * ND_MIB},
		{"64mib", 64 * ND_MIB},
		{"010K", 10 * ND_KIB},
		{"1.5G", 1536 * ND_MIB},
		{"0.1K", 102},
		{"2T", 2048 * ND_GIB},
		{"18446744073709551615", UINT64_MAX},
		{"15.99999999999999999999999E", UINT64_MAX},
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(cases); i++) {
		struct nd_error err;
		uint64_t bytes;

		assert_int_equal(nd_size_parse(cases[i].text, &bytes, &err), 0);
		assert_int_equal(bytes, cases[i].bytes);
	}
}

static void names_what_is_wrong_with_a_size(void **state)
{
	static const char *const cases[][2] = {
		{"", "start with a digit"}, {"-1M", "start with a digit"},
		{"64MB", "write MiB"},	    {"4 kb", "write KiB"},
		{"1,5G", "comma"},	    {"1.024", "needs a unit"},
		{"64X", "K, M, G or T"},    {"64 M B", "K, M, G or T"},
		{"0x10", "K, M, G or T"},   {"1e6", "K, M, G or T"},
		{"16E", "16 EiB"},	    {"18446744073709551616", "16 EiB"},
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(cases); i++) {
		struct nd_error err;
		uint64_t bytes = 7;

		assert_true(nd_size_parse(cases[i][0], &bytes, &err) < 0);
		assert_contains(err.text, cases[i][0]);
		assert_contains(err.text, cases[i][1]);
		assert_int_equal(bytes, 7);
	}
}

static void formats_sizes(void **state)
{
	assert_string_equal(nd_size_format(512).text, "512 B");
	assert_string_equal(nd_size_format(1536 * ND_KIB).text, "1.5 MiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reads_sizes_as_people_type_them),
		cmocka_unit_test(names_what_is_wrong_with_a_size),
		cmocka_unit_test(formats_sizes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
