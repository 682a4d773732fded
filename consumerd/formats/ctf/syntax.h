/* SPDX-License-Identifier: GPL-2.0-only */
/* The two languages of CTF metadata: TSDL in CTF 1.8, and a sequence of JSON records in CTF 2.
 * Each is read only as far as it says what a trace is of and how its packets begin. Any bytes are
 * safe to give. */
#pragma once

#include "consumerd/formats/ctf/layout.h"

#include <limits.h>

#define ND_CTF_1_SIGNATURE "/* CTF 1.8 */"
#define ND_CTF_2_SEPARATOR '\x1e'

/* A stretch of somebody else's text. `at` is NULL for one that was not found. */
struct nd_ctf_text {
	const char *at, *end;
};

static inline struct nd_ctf_text nd_ctf_text(const char *text, size_t length)
{
	return (struct nd_ctf_text){text, text ? text + length : NULL};
}

/* Texts are cut to fit, and may hold any bytes. What the metadata lacks is 0 or "". */
struct nd_ctf_description {
	bool has_uuid;
	uint8_t uuid[ND_UUID_SIZE];

	/* From the environment, under LTTng's names. */
	char domain[16], trace_creation_datetime[NAME_MAX + 1];
	char hostname[NAME_MAX + 1], trace_name[NAME_MAX + 1], procname[NAME_MAX + 1];
	bool has_vpid, has_buffering_id;
	int64_t vpid, tracer_buffering_id;

	/* Of the first clock. */
	char clock_name[16];
	uint64_t frequency;
	int64_t offset_seconds, offset_cycles;
};

enum nd_ctf_class_kind {
	ND_CTF_STREAM,
	ND_CTF_EVENT,
};

struct nd_ctf_class {
	uint64_t id;
	uint64_t stream_class; /* of an event */
};

struct nd_ctf_syntax {
	/* What libbabeltrace2 needs before the text, which the kernel tracer leaves out. */
	const char *signature;

	/* The length of the text without a last declaration that is cut short. */
	size_t (*whole_length)(struct nd_ctf_text text);

	void (*describe)(struct nd_ctf_text text, struct nd_ctf_description *description);
	struct nd_ctf_layout (*layout_of)(struct nd_ctf_text text);

	/* Takes all up to the next class of that kind off `rest`. False if there is none. */
	bool (*next_class)(struct nd_ctf_text *rest, enum nd_ctf_class_kind kind,
			   struct nd_ctf_class *class);

	/* Text to append for an event without fields. `name` needs no escapes. */
	void (*declare_event)(char *out, size_t size, const char *name, struct nd_ctf_class class);
};

extern const struct nd_ctf_syntax nd_ctf_1_syntax, nd_ctf_2_syntax;

static inline const struct nd_ctf_syntax *nd_ctf_syntax_of(struct nd_ctf_text text)
{
	return text.at < text.end && *text.at == ND_CTF_2_SEPARATOR ? &nd_ctf_2_syntax
								    : &nd_ctf_1_syntax;
}

static inline struct nd_ctf_layout nd_ctf_layout_of(struct nd_ctf_text text)
{
	return nd_ctf_syntax_of(text)->layout_of(text);
}
