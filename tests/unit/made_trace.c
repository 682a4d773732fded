/* SPDX-License-Identifier: GPL-2.0-only */
#include "tests/unit/made_trace.h"

const char made_metadata[] =
	"/* CTF 1.8 */\n"
	"typealias integer { size = 8; align = 8; } := u8;\n"
	"typealias integer { size = 32; align = 8; } := u32;\n"
	"typealias integer { size = 64; align = 8; } := u64;\n"
	"trace { major = 1; minor = 8; uuid = \"01000000-0000-0000-0000-000000000000\";\n"
	"  byte_order = le; packet.header := struct {\n"
	"  u32 magic; u8 uuid[16]; u32 stream_id; u64 stream_instance_id; }; };\n"
	"clock { name = \"monotonic\"; freq = 1000000000; };\n"
	"typealias integer { size = 64; align = 8; map = clock.monotonic.value; } := stamp;\n"
	"stream { id = 0; event.header := struct { u8 id; stamp timestamp; };\n"
	"  packet.context := struct { stamp timestamp_begin; stamp timestamp_end;\n"
	"  u64 content_size; u64 packet_size; u64 packet_seq_num; u64 events_discarded;\n"
	"  u32 cpu_id; }; };\n"
	"event { name = \"made\"; id = 0; stream_id = 0; fields := struct { u64 _number; }; };\n";

struct made_packet made_packet(uint64_t sequence, unsigned events, uint64_t discarded)
{
	struct made_packet packet = {
		.header = {.magic = ND_PACKET_MAGIC,
			   .trace_uuid = {1},
			   .begin = (sequence + 1) * MADE_PACKET_PERIOD,
			   .end = (sequence + 2) * MADE_PACKET_PERIOD - 1,
			   .content_bits =
				   8 * (sizeof(packet.header) + (uint64_t)events * MADE_EVENT_SIZE),
			   .packet_bits = 8 * sizeof(packet),
			   .sequence = sequence,
			   .discarded = discarded}};

	for (unsigned i = 0; i < events; i++)
		packet.events[i].time = packet.header.begin + i + 1;
	return packet;
}
