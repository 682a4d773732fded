/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/cpuset.h"
#include "tests/unit/unit.h"

static struct nd_cpuset parse(const char *text)
{
	struct nd_cpuset set;
	struct nd_error err;

	assert_int_equal(nd_cpuset_parse(text, &set, &err), 0);
	return set;
}

static void assert_set(struct nd_cpuset set, const char *expected)
{
	assert_string_equal(nd_cpuset_format(&set).text, expected);
}

static void reads_and_writes_lists(void **state)
{
	assert_set(parse("\n"), "none");
	assert_set(parse("0-3,8\n"), "0-3,8");
	assert_set(parse(" 5, 1 - 2 ,2,4"), "1-2,4-5");
	assert_set(parse("1020-1030,8190-8191"), "1020-1030,8190-8191");
}

static void names_what_is_wrong_with_a_list(void **state)
{
	static const char *const cases[][2] = {
		{"3-1", "backwards"}, {"8192", "end at 8191"},
		{"-1", "numbers"},    {"0-99999999999999999999", "end at 8191"},
		{"1,", "numbers"},    {"1-", "numbers"},
		{"0 1", "commas"},    {"0xf", "commas"},
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(cases); i++) {
		struct nd_cpuset set;
		struct nd_error err;

		assert_true(nd_cpuset_parse(cases[i][0], &set, &err) < 0);
		assert_contains(err.text, cases[i][1]);
	}
}

static void combines_sets(void **state)
{
	struct nd_cpuset a = parse("0-3,4000"), b = parse("2-5");

	assert_set(nd_cpuset_and(&a, &b), "2-3");
	assert_set(nd_cpuset_or(&a, &b), "0-5,4000");
	assert_set(nd_cpuset_minus(&a, &b), "0-1,4000");
}

static void cuts_a_long_list_short(void **state)
{
	struct nd_cpuset set = {0};

	for (unsigned cpu = 1000; cpu < ND_MAX_CPUS; cpu++)
		if (cpu % 3)
			nd_cpuset_add(&set, cpu);

	struct nd_cpuset_text list = nd_cpuset_format(&set);
	assert_contains(list.text, "1000-1001,1003-1004,");
	assert_string_equal(strrchr(list.text, ','), ",...");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reads_and_writes_lists),
		cmocka_unit_test(names_what_is_wrong_with_a_list),
		cmocka_unit_test(combines_sets),
		cmocka_unit_test(cuts_a_long_list_short),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
