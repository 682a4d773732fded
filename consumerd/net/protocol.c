/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/net/protocol.h"

#include "consumerd/formats/dat/description.h"
#include "consumerd/formats/dat/names.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

_Static_assert(sizeof(struct nd_relay_hello) == 288 && sizeof(struct nd_relay_reply) == 16 &&
		       sizeof(struct nd_record_fields) == 168 &&
		       sizeof(struct nd_record_loss) == 40,
	       "these are version 1's layouts");
_Static_assert(ND_CONTENT_METADATA == 0 && ND_CONTENT_PACKETS == 1 &&
		       ND_CONTENT_INDEXED_PACKETS == 2 && ND_CONTENT_PAGES == 3,
	       "these are version 1's numbers");
_Static_assert(ND_INCIDENT_STALL == 0 && ND_INCIDENT_RESUMPTION == 1 && ND_INCIDENT_SALVAGE == 2 &&
		       ND_INCIDENT_REPAIR == 3 && ND_INCIDENT_LATE_COMMIT == 4,
	       "these are version 1's numbers");

enum {
	NAME_COUNT = 4,
	V1_CAUSES = 8,
};

const char *const nd_domain_names[ND_DOMAIN_COUNT] = {"ust", "kernel", ND_FTRACE_DOMAIN,
						      ND_SUMMARY_DOMAIN};

/* A new cause goes at the end. */
static const enum nd_cause wire_causes[] = {
	ND_CAUSE_RING_FULL,	ND_CAUSE_RESERVE_FULL, ND_CAUSE_DISK_FULL,  ND_CAUSE_IO_ERROR,
	ND_CAUSE_KILLED_WRITER, ND_CAUSE_DAMAGED_RING, ND_CAUSE_SPOOL_FULL, ND_CAUSE_RELAY_FAILED,
	ND_CAUSE_SWITCHED_OFF,	ND_CAUSE_RESTART,
};
_Static_assert(ND_ARRAY_SIZE(wire_causes) == ND_CAUSE_COUNT, "each cause has a number");

uint64_t nd_cause_to_wire(enum nd_cause cause)
{
	uint64_t number = 0;

	while (number + 1 < ND_CAUSE_COUNT && wire_causes[number] != cause)
		number++;
	return number;
}

enum nd_cause nd_cause_from_wire(uint64_t number)
{
	return wire_causes[number];
}

struct nd_record_incident nd_incident_to_wire(const struct nd_incident *incident)
{
	return (struct nd_record_incident){
		.kind = incident->kind,
		.begin = incident->begin,
		.end = incident->end,
		.packet = incident->packet,
		.kept_bytes = incident->kept_bytes,
		.aside_bytes = incident->aside_bytes,
	};
}

struct nd_incident nd_incident_from_wire(const struct nd_record_incident *wire)
{
	return (struct nd_incident){
		.kind = (enum nd_incident_kind)wire->kind,
		.begin = MIN(wire->begin, wire->end),
		.end = wire->end,
		.packet = wire->packet,
		.kept_bytes = wire->kept_bytes,
		.aside_bytes = wire->aside_bytes,
	};
}

static int check_name(const char *what, const char *name, size_t length, struct nd_error *err)
{
	if (length > ND_RELAY_MAX_NAME)
		return nd_reject(err, -ENAMETOOLONG, "the %s '%.40s...' is over %d bytes", what,
				 name, ND_RELAY_MAX_NAME);
	if (length == 0 || memchr(name, '/', length) ||
	    (length <= 2 && strspn(name, ".") == length))
		return nd_reject(err, -EINVAL, "'%.*s' cannot be a %s", (int)length, name, what);
	return 0;
}

static int check_path(const char *path, struct nd_error *err)
{
	if (strlen(path) > ND_RELAY_MAX_PATH)
		return nd_reject(err, -ENAMETOOLONG, "the path '%.40s...' is over %d bytes", path,
				 ND_RELAY_MAX_PATH);
	for (unsigned depth = 1; *path; depth++) {
		size_t length = strcspn(path, "/");

		if (depth > ND_RELAY_MAX_DEPTH)
			return nd_reject(err, -EINVAL, "a path has over %d parts",
					 ND_RELAY_MAX_DEPTH);
		if (check_name("folder's name", path, length, err) < 0)
			return err->code;
		path += length + (path[length] == '/');
	}
	return 0;
}

static int check_names(const struct nd_record *record, struct nd_error *err)
{
	const struct nd_record_names *names = &record->names;

	/* A collector keeps its own files under such names. */
	if (*names->session == '.' || *names->stream == '.')
		return nd_reject(err, -EINVAL, "a session's or a stream's name begins with a dot");
	if (check_name("session's name", names->session, strlen(names->session), err) < 0 ||
	    (*names->chunk &&
	     check_name("chunk's name", names->chunk, strlen(names->chunk), err) < 0) ||
	    check_path(names->directory, err) < 0)
		return err->code;
	if (record->fields.start.kind == ND_RECORD_CHUNK_END)
		return 0;
	return check_name("stream's name", names->stream, strlen(names->stream), err);
}

static bool has_a_region(const struct nd_record *record)
{
	const struct nd_record_fields *fields = &record->fields;

	return fields->key.domain == ND_DOMAIN_FTRACE && fields->cpu < ND_MAX_CPUS &&
	       nd_dat_is_region_size(fields->file_size_limit) &&
	       strcmp(record->names.directory, ND_DAT_WORK_FOLDER) == 0;
}

int nd_record_check(const struct nd_record *record, struct nd_error *err)
{
	const struct nd_record_fields *fields = &record->fields;

	if (fields->key.domain >= ND_ARRAY_SIZE(nd_domain_names) ||
	    fields->content > ND_CONTENT_PAGES)
		return nd_reject(err, -EBADMSG, "domain %u or content %u is unknown",
				 fields->key.domain, fields->content);
	if (fields->content == ND_CONTENT_PAGES && !has_a_region(record))
		return nd_reject(err, -EBADMSG, "ftrace pages have an impossible place");
	if (fields->number > INT64_MAX || fields->packets > fields->number)
		return nd_reject(err, -EBADMSG,
				 "record %" PRIu64 " cannot follow %" PRIu64 " packets",
				 fields->number, fields->packets);
	if (fields->start.kind == ND_RECORD_CHUNK_END &&
	    (fields->number > ND_RELAY_MAX_LINKS || fields->key.stream >= fields->number))
		return nd_reject(err, -EBADMSG, "a chunk's end cannot have part %u of %" PRIu64,
				 fields->key.stream, fields->number);
	if (fields->start.kind == ND_RECORD_INCIDENT && fields->incident.kind >= ND_INCIDENT_COUNT)
		return nd_reject(err, -EBADMSG, "incident %" PRIu64 " is unknown",
				 fields->incident.kind);
	for (size_t i = 0; i < fields->loss_count; i++)
		if (record->losses[i].cause >= ND_CAUSE_COUNT)
			return nd_reject(err, -EBADMSG, "cause %" PRIu64 " is unknown",
					 record->losses[i].cause);
	return check_names(record, err);
}

struct nd_record_start nd_record_start(enum nd_record_kind kind, unsigned flags, uint64_t body_size)
{
	if (body_size > UINT32_MAX) {
		flags |= ND_RECORD_IN_PAGES;
		body_size /= ND_RELAY_PAGE;
	}
	return (struct nd_record_start){
		.kind = kind, .flags = (uint8_t)flags, .body_length = (uint32_t)body_size};
}

size_t nd_record_head_size(const struct nd_record *record)
{
	const struct nd_record_names *names = &record->names;

	return sizeof(record->fields) + record->fields.loss_count * sizeof(*record->losses) +
	       strlen(names->session) + strlen(names->chunk) + strlen(names->directory) +
	       strlen(names->stream) + NAME_COUNT;
}

static char *put_losses(char *next, const struct nd_record *record, bool of_version_1)
{
	for (size_t i = 0; i < record->fields.loss_count; i++)
		if ((record->losses[i].cause < V1_CAUSES) == of_version_1)
			next = mempcpy(next, &record->losses[i], sizeof(*record->losses));
	return next;
}

/* Version 1 refuses a cause that it does not know, but ignores what follows the names. So any
 * collector can take any spool. */
void nd_record_encode(const struct nd_record *record, uint8_t *head)
{
	struct nd_record_fields fields = record->fields;
	char *losses = (char *)head + sizeof(fields), *next = put_losses(losses, record, true);

	fields.start.head_size = (uint16_t)nd_record_head_size(record);
	fields.loss_count = (uint8_t)((size_t)(next - losses) / sizeof(*record->losses));
	memcpy(head, &fields, sizeof(fields));
	next = stpcpy(next, record->names.session) + 1;
	next = stpcpy(next, record->names.chunk) + 1;
	next = stpcpy(next, record->names.directory) + 1;
	next = stpcpy(next, record->names.stream) + 1;
	put_losses(next, record, false);
}

int nd_record_check_start(const struct nd_record_start *start, struct nd_error *err)
{
	bool is_heartbeat = start->kind == ND_RECORD_HEARTBEAT;
	size_t least = is_heartbeat ? sizeof(*start) : sizeof(struct nd_record_fields) + NAME_COUNT;
	size_t most = is_heartbeat ? sizeof(*start) : ND_RELAY_MAX_HEAD;

	if (start->kind < ND_RECORD_HEARTBEAT || start->kind > ND_RECORD_INCIDENT)
		return nd_reject(err, -EBADMSG, "record kind %u is unknown", start->kind);
	if (start->head_size < least || start->head_size > most)
		return nd_reject(err, -EMSGSIZE, "a record's head has %u bytes, not %zu to %zu",
				 start->head_size, least, most);
	if ((start->body_length > 0) != (start->kind == ND_RECORD_PACKET))
		return nd_reject(err, -EBADMSG,
				 "a record of kind %u has a body of %" PRIu64 " bytes", start->kind,
				 nd_record_body_size(start));
	return 0;
}

/* Reads the losses that follow the names, skipping causes that this version does not know. */
static void take_later_losses(struct nd_record *record, const uint8_t *bytes, size_t size)
{
	struct nd_record_loss loss;

	for (size_t at = 0; at + sizeof(loss) <= size; at += sizeof(loss)) {
		memcpy(&loss, bytes + at, sizeof(loss));
		if (loss.cause < ND_CAUSE_COUNT && record->fields.loss_count < ND_CAUSE_COUNT)
			record->losses[record->fields.loss_count++] = loss;
	}
}

int nd_record_decode(const uint8_t *head, struct nd_record *record, struct nd_error *err)
{
	const char **names[NAME_COUNT] = {&record->names.session, &record->names.chunk,
					  &record->names.directory, &record->names.stream};

	memcpy(&record->fields, head, sizeof(record->fields));

	size_t losses_size = record->fields.loss_count * sizeof(*record->losses);
	size_t used = sizeof(record->fields) + losses_size, size = record->fields.start.head_size;
	if (record->fields.loss_count > V1_CAUSES || used > size)
		return nd_reject(err, -EBADMSG, "a record has no room for its %u losses",
				 record->fields.loss_count);
	memcpy(record->losses, head + sizeof(record->fields), losses_size);

	for (size_t i = 0; i < NAME_COUNT; i++) {
		if (!memchr(head + used, '\0', size - used))
			return nd_reject(err, -EBADMSG, "a record's names do not end");
		*names[i] = (const char *)head + used;
		used += strlen(*names[i]) + 1;
	}
	take_later_losses(record, head + used, size - used);
	return nd_record_check(record, err);
}
