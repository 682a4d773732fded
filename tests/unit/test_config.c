/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/cleanup.h"
#include "common/clock.h"
#include "common/units.h"
#include "config/config.h"
#include "tests/unit/scratch.h"

#include <sys/stat.h>
#include <syslog.h>

#define CONFIG ND_CLEANUP(nd_config_deinit) struct nd_config

static struct nd_config load(const char *text)
{
	struct nd_config config;
	struct nd_error err;

	scratch_write("etc/c.yaml", text);
	if (nd_config_load(&config, "etc/c.yaml", &err) < 0)
		fail_msg("%s", err.text);
	return config;
}

static void assert_path_refused(const char *path, const char *message)
{
	CONFIG config;
	struct nd_error err;

	assert_true(nd_config_load(&config, path, &err) < 0);
	assert_contains(err.text, message);
}

static void assert_refused(const char *text, const char *message)
{
	scratch_write("c.yaml", text);
	assert_path_refused("c.yaml", scratch_format("%s/c.yaml%s", scratch_root(), message));
}

static const char *repeat(const char *text, size_t times)
{
	char *result = scratch_format("%*s", (int)(times * strlen(text)), "");

	for (size_t i = 0; i < times; i++)
		memcpy(result + i * strlen(text), text, strlen(text));
	return result;
}

static void every_spelling_gives_the_same_settings(void **state)
{
	static const char *const texts[] = {
		"version: 1\ndisks:\n  - /a\nio: sync\npriority: fifo:10\n"
		"nodes:\n  1:\n    cpus: 2-3,8\n    disks: [/a]\n",

		"\xef\xbb\xbf# Notepad\r\ndisks: /a\r\nio: sync\r\npriority: fifo:10\r\n"
		"nodes:\r\n  1:\r\n    cpus: 2, 3, 8\r\n    disks: /a",

		"{disks: [/a,], io: sync, priority: fifo:10, nodes: {1: {cpus: [2-3, 8], disks: /a}}}",

		"{\"version\": 1.0, \"disks\": [\"/a\"], \"io\": \"sync\", \"priority\": \"fifo:10\",\n"
		"\t\"nodes\": {\"1\": {\"cpus\": [2, 3, 8], \"disks\": [\"/a\"]}}}",

		"---\ndisks: &fast [/a]\nio:\tSYNC # why\npriority: !!str 'FIFO:10'\n"
		"nodes: {1: {cpus: '2-3,8', disks: *fast}}\n---\n",
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(texts); i++) {
		CONFIG config = load(texts[i]);
		const struct nd_config_node *node = nd_config_node(&config, 1);

		assert_int_equal(config.io, ND_IO_SYNC);
		assert_int_equal(config.fifo_priority, 10);
		assert_int_equal(config.disks.count, 1);
		assert_string_equal(config.disks.items[0].path, "/a");
		assert_string_equal(nd_cpuset_format(&node->cpus.set).text, "2-3,8");
		assert_int_equal(node->disks.count, 1);
		assert_string_equal(node->disks.items[0].path, "/a");
	}
}

static void assert_defaults(const struct nd_config *config)
{
	assert_false(config->disks.given);
	assert_int_equal(config->io, ND_IO_AUTO);
	assert_int_equal(config->fifo_priority, ND_PRIORITY_AUTO);
	assert_int_equal(config->nodes.count, 0);
	assert_false(config->reserve.given);
	assert_memory_equal(&config->service, &(struct nd_service_settings){0},
			    sizeof(config->service));
}

static void every_spelling_of_ftrace_gives_the_same_settings(void **state)
{
	static const char *const texts[] = {
		"ftrace: {events: [\"sched:*\", irq:softirq_entry], buffer: 8MiB, clock: boot}",
		"ftrace:\r\n  events: sched:*, irq:softirq_entry\r\n  buffer: 8 M\r\n  clock: BOOT",
		"ftrace:\n  events: >\n    sched/*\n    irq/softirq_entry\n  buffer: 8192k\n  clock: boot",
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(texts); i++) {
		CONFIG config = load(texts[i]);

		assert_string_equal(config.service.ftrace.events, "sched:*,irq:softirq_entry");
		assert_int_equal(config.service.ftrace.buffer, 8 * ND_MIB);
		assert_string_equal(config.service.ftrace.clock, "boot");
	}
}

static void every_spelling_of_a_trigger_gives_the_same_settings(void **state)
{
	static const char *const texts[] = {
		"flight_recorder: {output: /s, before: 5s, after: 0, triggers: [{from: \"a:b.c\", to: \"a:d.e\", over: 250us}]}",
		"flight_recorder:\r\n  output: /s\r\n  before: 5000 ms\r\n  after: 0s\r\n  triggers:\r\n    from: a/b.c\r\n    to: a.d.e\r\n    over: 0.25ms",
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(texts); i++) {
		CONFIG config = load(texts[i]);
		const struct nd_flight_settings *flight = &config.service.flight;

		assert_string_equal(config.service.ftrace.events, "a:b,a:d");
		assert_string_equal(flight->triggers->to.key, "e");
		assert_int_equal(flight->triggers->over, 250000);
		assert_int_equal(flight->after, 0);
		assert_int_equal(flight->hold_off, 5000000000);
	}
}

static void empty_files_and_sections_give_the_defaults(void **state)
{
	static const char *const texts[] = {
		"",
		"# nothing\n",
		"---\n",
		"{}",
		"reserve:\nrings: []\ncontrol:\nmetrics: off\nlog_level:\nshutdown_timeout:\n",
		"version:\ndisks: ~\nio: null\npriority:\nnodes:\n",
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(texts); i++) {
		CONFIG config = load(texts[i]);

		assert_defaults(&config);
	}
}

static void the_example_gives_the_defaults(void **state)
{
	CONFIG config;
	struct nd_error err;

	assert_int_equal(nd_config_load(&config, SOURCE_ROOT "/config/example.yaml", &err), 0);
	assert_defaults(&config);
}

static void paths_become_absolute(void **state)
{
	setenv("HOME", "/home/ada", 1);
	CONFIG config = load("disks: [traces, ~/traces, '/with space']");

	assert_string_equal(config.disks.items[0].path,
			    scratch_format("%s/etc/traces", scratch_root()));
	assert_string_equal(config.disks.items[1].path, "/home/ada/traces");
	assert_string_equal(config.disks.items[2].path, "/with space");
	unsetenv("HOME");
	assert_refused("disks: ~/x", ":1: disks: '~/x': HOME is not");
}

static void faults_name_file_line_key_and_cause(void **state)
{
	static const char *const cases[][2] = {
		{"\ndisk: /a", ":2: disk: unknown key; did you mean 'disks'?"},
		{"IO: sync", ":1: IO: unknown key; did you mean 'io'?"},
		{"oi: sync", ":1: oi: unknown key; did you mean 'io'?"},
		{"colour:",
		 ":1: colour: unknown key; the keys here are version, disks, io, priority, nodes"},
		{"nodes:\n 0:\n  cpu: 1", ":3: nodes.0.cpu: unknown key; did you mean 'cpus'?"},
		{"nodes: {0: {cpus: 0,2}}", ":1: nodes.0.2: unknown key; inside { }, a list"},
		{"nodes: {0: {cpus:0}}", ":1: nodes.0.cpus:0: unknown key; put a space"},
		{"nodes: {0: &a {}, 1: {<<: *a}}", ":1: nodes.1.<<: YAML merge keys"},
		{"ftrace: {buffer: 1M}", ":1: ftrace: 'events' is missing"},
		{"ftrace:\n events:\n - sched: sched_switch",
		 ":3: ftrace.events: a pattern has no space after its colon"},
		{"ftrace: {events: a, buffer: 8K}", ":1: ftrace.buffer: '8K' is not from 64"},
		{"ftrace: {events: a, filters: {a: ' '}}",
		 ":1: ftrace.filters.a: the filter is empty"},
		{"ftrace: {events: a, quota: 1G}", ":1: ftrace: 'rotate' and 'quota' need an"},
		{"ftrace: {events: a, output: /k, rotate: 1G}",
		 ":1: ftrace.rotate: expected {size"},
		{"ftrace: {events: a, output: /k, rotate: {size: 1G}, quota: 3G}",
		 ":1: ftrace: the quota must hold at least 4 chunks"},
		{"flight_recorder: {sessions: a}", ":1: flight_recorder: 'output' is missing"},
		{"flight_recorder: {output: /s}",
		 ":1: flight_recorder: a snapshot would hold nothing"},
		{"flight_recorder: {before: 5}", ":1: flight_recorder.before: '5' is not a time"},
		{"reserve: 0\nflight_recorder: {before: 1s}",
		 ":2: flight_recorder: history is kept in the reserve"},
		{"flight_recorder: {triggers: [{from: 'a:b'}]}",
		 ":1: flight_recorder.triggers.from: 'a:b' is not SYSTEM:EVENT.FIELD"},
		{"flight_recorder: {triggers: [{to: 'a:b.c if d'}]}",
		 ":1: flight_recorder.triggers.to: 'a:b.c if d' is not"},
		{"flight_recorder: {triggers: [{over: 1ms}]}",
		 ":1: flight_recorder.triggers: a trigger needs 'from'"},
		{"flight_recorder: {output: /s}\nftrace: {events: a, clock: local}",
		 ":1: flight_recorder: snapshots are timed by the clock mono"},
		{"io:\n\nio: sync", ":3: io: duplicate key, first given on line 1"},
		{"nodes:\n 1:\n 01:", ":3: nodes.01: duplicate key, first given on line 2"},
		{"version: 2", ":1: version: numadrain " ND_VERSION " reads version 1, not '2'"},
		{"io: io-uring",
		 ":1: io: 'io-uring' is not one of auto, io_uring, sync; did you mean 'io_uring'?"},
		{"io: [sync]", ":1: io: expected a single value, found a list"},
		{"io:sync", ":1: expected 'key: value' pairs, found 'io:sync'; put a space"},
		{"- io: sync", ":1: expected 'key: value' pairs, found a list"},
		{"[a]: b", ":1: expected a key, found a list"},
		{"priority: fifo:0", ":1: priority: 'fifo:0' is not auto"},
		{"priority: fifo:100", ":1: priority: 'fifo:100' is not auto"},
		{"priority: fifo:4294967297", ":1: priority: 'fifo:4294967297' is not auto"},
		{"priority: fifo", ":1: priority: 'fifo' is not auto"},
		{"priority: fifo: 10", ":1: 'priority: fifo: 10': invalid YAML at column 15"},
		{"nodes: {-1: }", ":1: nodes.-1: expected a node number"},
		{"nodes: [0]", ":1: nodes: expected 'key: value' pairs"},
		{"nodes: {0: {cpus: 3-1}}", ":1: nodes.0.cpus: '3-1' is not a CPU list"},
		{"nodes: {0: {cpus: []}}", ":1: nodes.0.cpus: names no CPU"},
		{"disks:\n - /a\n -\n", ":3: disks: the list has an empty item"},
		{"disks: ''", ":1: disks: the path is empty"},
		{"disks: |\n /a\n /b", ":1: disks: the path holds a control character"},
		{"disks: \"/a\\0b\"", ":1: the text holds a NUL"},
		{"disks: $HOME/x", ":1: disks: '$HOME/x': variables are not expanded"},
		{"disks: ~ada/x", ":1: disks: '~ada/x': only '~/' is expanded"},
		{"disks: !include x", ":1: the YAML tag '!include'"},
		{"disks: &a [*a]", ":1: disks: expected a single value"},
		{"disks: *a", ":1: 'disks: *a': invalid YAML at column 8: found undefined alias"},
		{"disks: [/a\nio: sync",
		 ":2: 'io: sync': invalid YAML: did not find expected ',' or ']', while parsing a flow sequence from line 1"},
		{"nodes:\n\t0:", ":2: '0:': YAML is indented with spaces"},
		{"version:\u00a01\ndisks:", ":1: this line has a no-break space"},
		{"nodes:\n\u00a0\u00a00:", ":2: this line has a no-break space"},
		{"io: sync\n---\nio: auto", ":3: a second YAML document"},
		{"io: sync\n# caf\xe9 au lait\n", ":2: not UTF-8 text"},
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(cases); i++)
		assert_refused(cases[i][0], cases[i][1]);
}

static void the_services_keys_are_read(void **state)
{
	CONFIG config =
		load("reserve: 1.5G\nrings: [64MiB, 65536]\ncontrol: c.sock\nlog_level: debug\n"
		     "shutdown_timeout: 1.5 min\nnodes: {1: {reserve: 0}, 2: {}}\n");

	assert_int_equal(config.reserve.bytes, 1536 * ND_MIB);
	assert_true(nd_config_node(&config, 1)->reserve.given);
	assert_int_equal(nd_config_node(&config, 1)->reserve.bytes, 0);
	assert_false(nd_config_node(&config, 2)->reserve.given);
	assert_int_equal(config.service.rings.count, 2);
	assert_int_equal(config.service.rings.sizes[0], 64 * ND_MIB);
	assert_int_equal(config.service.rings.sizes[1], 65536);
	assert_string_equal(config.service.control,
			    scratch_format("%s/etc/c.sock", scratch_root()));
	assert_int_equal(config.service.log_level, LOG_DEBUG);
	assert_int_equal(config.service.shutdown_timeout, 90 * ND_SECOND);
}

static void addresses_are_read_and_spelt(void **state)
{
	static const char *const cases[][2] = {
		{"127.0.0.1:9477", "127.0.0.1:9477"},
		{"localhost:1", "127.0.0.1:1"},
		{"'[0::1]:65535'", "[::1]:65535"},
		{"false", ""},
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(cases); i++) {
		CONFIG config = load(scratch_format("metrics: %s", cases[i][0]));

		assert_string_equal(nd_listen_address_format(&config.service.metrics).text,
				    cases[i][1]);
	}
}

static void faults_in_the_services_keys_are_named(void **state)
{
	static const char *const cases[][2] = {
		{"reserve: 64MB", ":1: reserve: '64MB' is not a size"},
		{"reserve: -1", ":1: reserve: '-1' is not a size"},
		{"nodes: {0: {reserve: lots}}", ":1: nodes.0.reserve: 'lots' is not a size"},
		{"rings: [1M, 0]", ":1: rings: a ring cannot be empty"},
		{"rings: [64]", ":1: rings: '64' is under 16 KiB; is its unit missing?"},
		{"metrics: 9477", ":1: metrics: '9477' is not an IP address and a port"},
		{"metrics: 127.0.0.1:0", ":1: metrics: '127.0.0.1:0' is not"},
		{"metrics: 127.0.0.1:65536", ":1: metrics: '127.0.0.1:65536' is not"},
		{"metrics: ::1:9477", ":1: metrics: '::1:9477' is not"},
		{"metrics: host.invalid:9477", ":1: metrics: 'host.invalid:9477' is not"},
		{"log_level: warn",
		 ":1: log_level: 'warn' is not one of error, warning, info, debug"},
		{"shutdown_timeout: 30", ":1: shutdown_timeout: '30' is not a time"},
		{"shutdown_timeout: 0s", ":1: shutdown_timeout: '0s' is not a time"},
		{"shutdown_timeout: 25h", ":1: shutdown_timeout: '25h' is not a time"},
		{"shutdown_timeout: nans", ":1: shutdown_timeout: 'nans' is not a time"},
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(cases); i++)
		assert_refused(cases[i][0], cases[i][1]);
	assert_refused(scratch_format("rings: [%s]", repeat("1M,", 65)),
		       ":1: rings: more than 64 channels");
	assert_refused(scratch_format("control: /%s", repeat("x", 107)),
		       ":1: control: a socket's path can have 107 bytes");
}

static void size_depth_and_aliases_are_limited(void **state)
{
	CONFIG largest = load(repeat("#", 65536));

	assert_defaults(&largest);
	assert_refused(repeat("#", 65537), ": a configuration may not be larger than 64 KiB");
	assert_refused(repeat("[", 60000), ":1: nested more than 16 levels");
	assert_refused(scratch_format("disks: [&a /a%s]", repeat(", *a", 257)),
		       ":1: more than 256 aliases");
	assert_refused(scratch_format("disks: [%s]", repeat("/a, ", 257)),
		       ":1: disks: more than 256 paths");
}

static void only_regular_files_are_read(void **state)
{
	CONFIG config;
	struct nd_error err;

	assert_int_equal(mkfifo("fifo", 0600), 0);
	assert_path_refused("fifo", "fifo: is a pipe");
	assert_path_refused(".", "is a directory");
	assert_path_refused("/dev/zero", "is a device");
	assert_path_refused("absent", "absent: No such file");
	assert_path_refused("", "name is empty");
	assert_int_equal(nd_config_load(&config, "/dev/null", &err), 0);
	assert_defaults(&config);
}

static void assert_located(const char *given, const char *expected)
{
	char path[PATH_MAX];
	struct nd_error err;

	scratch_write(expected, "");
	assert_int_equal(nd_config_locate(given, 1000, path, &err), 1);
	assert_string_equal(path, scratch_format("%s/%s", scratch_root(), expected));
}

static void each_place_overrides_the_one_before(void **state)
{
	char path[PATH_MAX] = "";
	struct nd_error err;

	setenv("NUMADRAIN_CONFIG", "", 1);
	setenv("XDG_CONFIG_HOME", "relative", 1);
	setenv("HOME", scratch_root(), 1);
	assert_int_equal(nd_config_locate(NULL, 1000, path, &err), 0);
	assert_located(NULL, ".config/numadrain/config.yaml");
	setenv("XDG_CONFIG_HOME", scratch_format("%s/xdg", scratch_root()), 1);
	assert_located(NULL, "xdg/numadrain/config.yaml");

	nd_config_locate(NULL, 0, path, &err);
	assert_null(strstr(path, scratch_root())); /* root looks in /etc alone */

	setenv("NUMADRAIN_CONFIG", "named.yaml", 1);
	assert_true(nd_config_locate(NULL, 1000, path, &err) < 0);
	assert_contains(err.text, "NUMADRAIN_CONFIG: named.yaml: No such file");
	assert_located(NULL, "named.yaml");
	assert_located("given.yaml", "given.yaml");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(every_spelling_gives_the_same_settings),
		scratch_test(every_spelling_of_ftrace_gives_the_same_settings),
		scratch_test(every_spelling_of_a_trigger_gives_the_same_settings),
		scratch_test(empty_files_and_sections_give_the_defaults),
		scratch_test(the_example_gives_the_defaults),
		scratch_test(paths_become_absolute),
		scratch_test(faults_name_file_line_key_and_cause),
		scratch_test(the_services_keys_are_read),
		scratch_test(addresses_are_read_and_spelt),
		scratch_test(faults_in_the_services_keys_are_named),
		scratch_test(size_depth_and_aliases_are_limited),
		scratch_test(only_regular_files_are_read),
		scratch_test(each_place_overrides_the_one_before),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
