/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/cleanup.h"
#include "consumerd/formats/ctf/metadata.h"
#include "consumerd/formats/ctf/walk.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#define TYPES(long_bits, alignment)                                         \
	"/* CTF 1.8 */\n"                                                   \
	"typealias integer { size = 8; } := u8;\n"                          \
	"typealias integer { size = 32; align = 8; } := u32;\n"             \
	"typealias integer { size = 64; align = " alignment "; } := u64;\n" \
	"typealias integer { size = " long_bits "; align = 8; } := unsigned long;\n"
#define TRACE(order)                                                                   \
	"trace { uuid = \"00112233-4455-6677-8899-aabbccddeeff\"; byte_order = " order \
	"; packet.header := struct { u32 magic; u8 uuid[16]; u32 stream_id;"           \
	" u64 stream_instance_id; }; };\n"
#define CONTEXT                                                           \
	"struct packet_context { u64 timestamp_begin; u64 timestamp_end;" \
	" u64 content_size; u64 packet_size; u64 packet_seq_num;"         \
	" unsigned long events_discarded; u32 cpu_id; };\n"
#define STREAM(context) "stream { packet.context := " context "; };\n"
#define NAMED STREAM("struct packet_context")
#define EVENT "event { name = \"a;}\\\"\"; };\n"
#define HEAD TYPES("64", "8") TRACE("le")
#define LTTNG HEAD CONTEXT NAMED EVENT

/* CTF 2, with aliases. Stream class 1 has no CPU. */
/* clang-format off */
#define NUMBER(bits, order) \
	"\"type\": \"fixed-length-unsigned-integer\", \"length\": " #bits ", \"alignment\": 8, \"byte-order\": \"" order "-endian\""
#define ROLE(bits, role) "{\"name\": \"x\", \"field-class\": {" NUMBER(bits, "little") ", \"roles\": [\"" role "\"]}}"
#define STRUCTURE(members) "{\"type\": \"structure\", \"member-classes\": [" members "]}"
#define RECORD(type, rest) "\x1e{\"type\": \"" type "\", " rest "}\n"
#define JSON_HEADER \
	ROLE(32, "packet-magic-number") "," \
	"{\"field-class\": {\"type\": \"static-length-blob\", \"length\": 16, \"roles\": [\"metadata-stream-uuid\"]}}," \
	ROLE(32, "data-stream-class-id") "," ROLE(64, "data-stream-id")
#define JSON_CONTEXT \
	ROLE(64, "default-clock-timestamp") "," ROLE(64, "packet-end-default-clock-timestamp") "," \
	ROLE(64, "packet-content-length") "," ROLE(64, "packet-total-length") "," \
	ROLE(64, "packet-sequence-number") "," ROLE(64, "discarded-event-record-counter-snapshot")
#define JSON_STREAM(id, class) RECORD("data-stream-class", "\"id\": " #id ", \"packet-context-field-class\": " class)
#define JSON_EVENT RECORD("event-record-class", "\"id\": 3, \"data-stream-class-id\": 1, \"name\": \"data-stream-class\"")
#define JSON_HEAD \
	RECORD("preamble", "\"version\": 2") \
	RECORD("field-class-alias", "\"name\": \"u32\", \"field-class\": {" NUMBER(32, "little") "}") \
	RECORD("field-class-alias", "\"name\": \"context\", \"field-class\": " \
	       STRUCTURE(JSON_CONTEXT ", {\"name\": \"cpu_id\", \"field-class\": \"u32\"}")) \
	RECORD("trace-class", "\"environment\": {\"hostname\": \"h\\u00e9\", \"vpid\": 7}, " \
	       "\"packet-header-field-class\": " STRUCTURE(JSON_HEADER)) \
	RECORD("clock-class", "\"id\": \"monotonic\", \"frequency\": 1000, \"offset-from-origin\": {\"seconds\": -2, \"cycles\": 5}")
#define JSON JSON_HEAD JSON_STREAM(0, "\"context\"") JSON_STREAM(1, STRUCTURE(JSON_CONTEXT)) JSON_EVENT
/* clang-format on */

static struct nd_ctf_layout layout_of(const char *text)
{
	return nd_ctf_layout_of(nd_ctf_text(text, strlen(text)));
}

static void tells_layouts_apart(void **state)
{
	static const struct {
		const char *text;
		enum nd_ctf_layout_kind kind;
		size_t header_size;
	} cases[] = {
		{LTTNG, ND_LAYOUT_LTTNG, 84},
		{HEAD CONTEXT, ND_LAYOUT_LTTNG, 84},
		{TYPES("32", "8") TRACE("le") CONTEXT NAMED, ND_LAYOUT_LTTNG, 80},
		{TYPES("64", "64") TRACE("be") CONTEXT NAMED NAMED, ND_LAYOUT_LTTNG, 84},
		{TYPES("64", "8"), ND_LAYOUT_UNSTATED, 84},
		{HEAD, ND_LAYOUT_UNSTATED, 84},
		{HEAD CONTEXT EVENT, ND_LAYOUT_OTHER, 32},
		{TYPES("64", "128") TRACE("le") CONTEXT NAMED, ND_LAYOUT_OTHER, 132},
		{HEAD STREAM("struct { u8 a; u64 packet_size; } align(512)"), ND_LAYOUT_OTHER, 73},
		{"trace { byte_order = be; };", ND_LAYOUT_OTHER, 0},
		{HEAD NAMED, ND_LAYOUT_UNREADABLE, 0},
		{HEAD STREAM("struct { string a; }"), ND_LAYOUT_UNREADABLE, 0},
		{HEAD STREAM("struct { u8 n; u8 a[n]; }"), ND_LAYOUT_UNREADABLE, 0},
		{HEAD STREAM("struct { u64 a[500]; }"), ND_LAYOUT_UNREADABLE, 0},
		{HEAD STREAM("struct { integer { size = 5; } a; }"), ND_LAYOUT_UNREADABLE, 0},
		{HEAD STREAM("struct { integer { size = 8; byte_order = be; } a; }"),
		 ND_LAYOUT_UNREADABLE, 0},
		{LTTNG STREAM("struct { u8 a; }"), ND_LAYOUT_UNREADABLE, 0},
	};

	for (size_t i = 0; i < ND_ARRAY_SIZE(cases); i++) {
		struct nd_ctf_layout layout = layout_of(cases[i].text);

		if (layout.kind != cases[i].kind || layout.header_size != cases[i].header_size)
			fail_msg("kind %d, of %zu bytes:\n%s", layout.kind, layout.header_size,
				 cases[i].text);
	}
}

static void finds_the_last_whole_declaration_wherever_a_file_is_cut(void **state)
{
	const size_t header = sizeof(struct nd_metadata_header), length = strlen(LTTNG);
	const size_t before_event = length - strlen(EVENT);
	char file[1024];
	struct nd_error err;

	memcpy(file + header, LTTNG, length);
	nd_ctf_metadata_pack(file, sizeof(file), length, (uint8_t[ND_UUID_SIZE]){0});
	for (size_t size = 1; size <= sizeof(file); size++) {
		ND_CLEANUP(nd_ctf_metadata_deinit) struct nd_ctf_metadata metadata;

		assert_int_equal(nd_ctf_metadata_parse(&metadata, file, size, &err), 0);
		assert_int_equal(metadata.form, ND_CTF_1);
		assert_int_equal(metadata.is_whole, size == sizeof(file));
		assert_uint_in_range(metadata.layout.kind, ND_LAYOUT_UNSTATED, ND_LAYOUT_LTTNG);
		if (size >= header + before_event && size < header + length - 1)
			assert_int_equal(metadata.length, before_event);
	}
}

static void reads_ctf_2(void **state)
{
	ND_CLEANUP(nd_ctf_metadata_deinit) struct nd_ctf_metadata metadata;
	const struct nd_ctf_description *said = &metadata.description;
	const struct nd_ctf_layout tsdl = layout_of(LTTNG);
	struct nd_ctf_text rest = nd_ctf_text(JSON, strlen(JSON));
	struct nd_ctf_class class;
	struct nd_error err;

	assert_int_equal(nd_ctf_metadata_parse(&metadata, JSON, strlen(JSON), &err), 0);
	assert_true(metadata.form == ND_CTF_2 && metadata.is_whole);
	assert_int_equal(metadata.layout.kind, ND_LAYOUT_LTTNG);
	assert_memory_equal(metadata.layout.fields, tsdl.fields, sizeof(tsdl.fields));
	assert_int_equal(nd_ctf_header_size(&metadata.layout, 0), 84);
	assert_int_equal(nd_ctf_header_size(&metadata.layout, 1), 80);
	assert_string_equal(said->hostname, "h\xc3\xa9");
	assert_string_equal(said->clock_name, "monotonic");
	assert_true(said->vpid == 7 && said->frequency == 1000 && said->offset_seconds == -2 &&
		    said->offset_cycles == 5);
	assert_true(nd_ctf_2_syntax.next_class(&rest, ND_CTF_EVENT, &class));
	assert_true(class.id == 3 && class.stream_class == 1);
	assert_false(nd_ctf_2_syntax.next_class(&rest, ND_CTF_EVENT, &class));

	assert_int_equal(layout_of(JSON_HEAD).kind, ND_LAYOUT_UNSTATED);
	assert_int_equal(layout_of(JSON_HEAD JSON_STREAM(0, STRUCTURE(""))).kind, ND_LAYOUT_OTHER);
	assert_int_equal(layout_of(JSON JSON_STREAM(2, STRUCTURE(""))).kind, ND_LAYOUT_UNREADABLE);
	assert_int_equal(layout_of(JSON_HEAD JSON_STREAM(0, "\"undeclared\"")).kind,
			 ND_LAYOUT_UNREADABLE);
}

static void finds_the_last_whole_record_wherever_ctf_2_is_cut(void **state)
{
	const char *text = JSON;
	struct nd_error err;

	for (size_t size = 1; size <= strlen(text); size++) {
		ND_CLEANUP(nd_ctf_metadata_deinit) struct nd_ctf_metadata metadata;
		const char *last = memrchr(text, ND_CTF_2_SEPARATOR, size);
		const bool is_whole = text + size >= strchr(last, '\n');

		assert_int_equal(nd_ctf_metadata_parse(&metadata, text, size, &err), 0);
		assert_int_equal(metadata.is_whole, is_whole);
		assert_int_equal(metadata.length, is_whole ? size : (size_t)(last - text));
	}
}

/* Each copy has exactly its size, so that a sanitizer sees a read past it. */
static void keeps_within_mangled_text(void **state)
{
	static const char marks[] = "{}[]();\"\\/*:=0 \n\x1e";
	unsigned seed = 1;
	struct nd_error err;

	for (int round = 0; round < 2000; round++) {
		const char *text = round % 2 ? JSON : LTTNG;
		size_t size = strlen(text) - rand_r(&seed) % 40;
		ND_CLEANUP(nd_freep) char *file = memcpy(malloc(size), text, size);
		ND_CLEANUP(nd_ctf_metadata_deinit) struct nd_ctf_metadata metadata;
		const struct nd_ctf_layout *layout = &metadata.layout;

		for (int i = 0; i < 2; i++)
			file[rand_r(&seed) % size] = marks[rand_r(&seed) % sizeof(marks)];
		assert_int_equal(nd_ctf_metadata_parse(&metadata, file, size, &err), 0);
		assert_true(metadata.length <= size && layout->header_size <= ND_CTF_MAX_HEADER);
		for (size_t i = 0; i < ND_CTF_FIELD_COUNT; i++)
			assert_true((size_t)layout->fields[i].at + layout->fields[i].size <=
				    layout->header_size);
	}
}

static void walks_packets_of_another_layout_and_byte_order(void **state)
{
	const struct nd_ctf_layout layout =
		layout_of(TYPES("16", "8") "trace { byte_order = be; };" STREAM(
			"struct { unsigned long packet_size; u8 cpu_id; u32 timestamp_end; }"));
	static const uint8_t packets[] = {0, 64, 3, 0, 0, 1, 2, 0xFF, 0, 56, 3, 0, 0, 1, 3, 0, 64};
	ND_CLEANUP(nd_closep) int fd = memfd_create("stream", MFD_CLOEXEC);
	struct nd_ctf_walk walk = {.layout = &layout, .data = fd, .size = sizeof(packets)};
	struct nd_ctf_packet packet;
	struct nd_error err;

	assert_int_equal(write(fd, packets, sizeof(packets)), sizeof(packets));
	for (uint64_t i = 0; i < 2; i++) {
		assert_int_equal(nd_ctf_walk_next(&walk, &packet, &err), 1);
		assert_int_equal(packet.offset, 8 * i);
		assert_int_equal(packet.facts.content_bits, 64 - 8 * i);
		assert_int_equal(packet.facts.sequence, i);
		assert_int_equal(packet.facts.instance, 3);
		assert_int_equal(packet.facts.end, 258 + i);
	}
	assert_int_equal(nd_ctf_walk_next(&walk, &packet, &err), -ENODATA);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tells_layouts_apart),
		cmocka_unit_test(finds_the_last_whole_declaration_wherever_a_file_is_cut),
		cmocka_unit_test(reads_ctf_2),
		cmocka_unit_test(finds_the_last_whole_record_wherever_ctf_2_is_cut),
		cmocka_unit_test(keeps_within_mangled_text),
		cmocka_unit_test(walks_packets_of_another_layout_and_byte_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
