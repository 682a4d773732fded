/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/lttng/trace.h"

static void add_field(struct nd_fields *fields, const char *name, const bt_field *field);

static void add_members(struct nd_fields *fields, const bt_field *structure)
{
	if (!structure)
		return;

	const bt_field_class *class = bt_field_borrow_class_const(structure);
	uint64_t count = bt_field_class_structure_get_member_count(class);
	for (uint64_t i = 0; i < count; i++)
		add_field(fields,
			  bt_field_class_structure_member_get_name(
				  bt_field_class_structure_borrow_member_by_index_const(class, i)),
			  bt_field_structure_borrow_member_field_by_index_const(structure, i));
}

static void add_integer(struct nd_fields *fields, const char *name, const bt_field *field,
			bt_field_class_type type)
{
	bt_field_class_enumeration_mapping_label_array labels = NULL;
	struct nd_field *added = nd_fields_add(fields, name, ND_FIELD_UNSIGNED);
	uint64_t label_count = 0;

	if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER)) {
		added->type = ND_FIELD_SIGNED;
		added->integer = bt_field_integer_signed_get_value(field);
	} else {
		if (bt_field_class_integer_get_preferred_display_base(bt_field_borrow_class_const(
			    field)) == BT_FIELD_CLASS_INTEGER_PREFERRED_DISPLAY_BASE_HEXADECIMAL)
			added->type = ND_FIELD_HEX;
		added->integer = bt_field_integer_unsigned_get_value(field);
	}

	added->labelled = bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_ENUMERATION);
	if (type == BT_FIELD_CLASS_TYPE_SIGNED_ENUMERATION)
		bt_field_enumeration_signed_get_mapping_labels(field, &labels, &label_count);
	else if (type == BT_FIELD_CLASS_TYPE_UNSIGNED_ENUMERATION)
		bt_field_enumeration_unsigned_get_mapping_labels(field, &labels, &label_count);
	if (label_count > 0)
		added->label = labels[0];
}

#if ND_DECODES_CTF_2
/* As the array of bytes that it would be in CTF 1.8. */
static void add_blob(struct nd_fields *fields, const char *name, const bt_field *field)
{
	const uint8_t *bytes = bt_field_blob_get_data_const(field);

	nd_fields_add(fields, name, ND_FIELD_LIST);
	for (uint64_t i = 0; i < bt_field_blob_get_length(field); i++)
		nd_fields_add(fields, NULL, ND_FIELD_HEX)->integer = bytes[i];
	nd_fields_add(fields, NULL, ND_FIELD_LIST_END);
}
#endif

/* An option that is absent is left out. */
static void add_field(struct nd_fields *fields, const char *name, const bt_field *field)
{
	bt_field_class_type type = bt_field_get_class_type(field);

	if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_INTEGER)) {
		add_integer(fields, name, field, type);
	} else if (type == BT_FIELD_CLASS_TYPE_STRING) {
		nd_fields_add_string(fields, name, bt_field_string_get_value(field),
				     bt_field_string_get_length(field));
	} else if (type == BT_FIELD_CLASS_TYPE_SINGLE_PRECISION_REAL) {
		nd_fields_add(fields, name, ND_FIELD_REAL)->real =
			bt_field_real_single_precision_get_value(field);
	} else if (type == BT_FIELD_CLASS_TYPE_DOUBLE_PRECISION_REAL) {
		nd_fields_add(fields, name, ND_FIELD_REAL)->real =
			bt_field_real_double_precision_get_value(field);
	} else if (type == BT_FIELD_CLASS_TYPE_STRUCTURE) {
		nd_fields_add(fields, name, ND_FIELD_RECORD);
		add_members(fields, field);
		nd_fields_add(fields, NULL, ND_FIELD_RECORD_END);
	} else if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_ARRAY)) {
		uint64_t length = bt_field_array_get_length(field);

		nd_fields_add(fields, name, ND_FIELD_LIST);
		for (uint64_t i = 0; i < length; i++)
			add_field(fields, NULL,
				  bt_field_array_borrow_element_field_by_index_const(field, i));
		nd_fields_add(fields, NULL, ND_FIELD_LIST_END);
	} else if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_VARIANT)) {
		add_field(fields, name, bt_field_variant_borrow_selected_option_field_const(field));
	} else if (type == BT_FIELD_CLASS_TYPE_BOOL) {
		nd_fields_add(fields, name, ND_FIELD_UNSIGNED)->integer =
			bt_field_bool_get_value(field);
	} else if (type == BT_FIELD_CLASS_TYPE_BIT_ARRAY) {
		nd_fields_add(fields, name, ND_FIELD_HEX)->integer =
			bt_field_bit_array_get_value_as_integer(field);
	} else if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_OPTION)) {
		if (bt_field_option_borrow_field_const(field))
			add_field(fields, name, bt_field_option_borrow_field_const(field));
#if ND_DECODES_CTF_2
	} else if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_BLOB)) {
		add_blob(fields, name, field);
#endif
	}
}

/* Leaves `*time` alone if the snapshot is beyond our range. */
static void read_time(const bt_clock_snapshot *snapshot, uint64_t *time)
{
	int64_t nanoseconds;

	if (bt_clock_snapshot_get_ns_from_origin(snapshot, &nanoseconds) == 0)
		*time = MAX(nanoseconds, 0);
	else
		bt_current_thread_clear_error();
}

static enum nd_step decode_event(const bt_message *message, const struct nd_selection *selection,
				 struct nd_event *event)
{
	const bt_event *source = bt_message_event_borrow_event_const(message);

	if (bt_message_event_borrow_stream_class_default_clock_class_const(message))
		read_time(bt_message_event_borrow_default_clock_snapshot_const(message),
			  &event->time);
	event->kind = ND_EVENT_RECORDED;
	event->name = bt_event_class_get_name(bt_event_borrow_class_const(source)) ?: "";
	if (event->time < selection->begin || !nd_selection_has_name(selection, event->name))
		return ND_STEP_PASSED;

	event->context.count = event->payload.count = 0;
	if (selection->skips_fields)
		return ND_STEP_EVENT;
	add_members(&event->context, bt_event_borrow_common_context_field_const(source));
	add_members(&event->context, bt_event_borrow_specific_context_field_const(source));
	add_members(&event->payload, bt_event_borrow_payload_field_const(source));
	return ND_STEP_EVENT;
}

static void decode_lost_events(const bt_message *message, struct nd_event *gap)
{
	const bt_stream *stream = bt_message_discarded_events_borrow_stream_const(message);

	gap->kind = ND_EVENT_LOST_EVENTS;
	gap->end = gap->time;
	if (bt_message_discarded_events_get_count(message, &gap->lost) !=
	    BT_PROPERTY_AVAILABILITY_AVAILABLE)
		gap->lost = ND_UNKNOWN_COUNT;
	if (!bt_stream_class_discarded_events_have_default_clock_snapshots(
		    bt_stream_borrow_class_const(stream)))
		return;
	read_time(
		bt_message_discarded_events_borrow_beginning_default_clock_snapshot_const(message),
		&gap->time);
	read_time(bt_message_discarded_events_borrow_end_default_clock_snapshot_const(message),
		  &gap->end);
}

static void decode_lost_packets(const bt_message *message, struct nd_event *gap)
{
	const bt_stream *stream = bt_message_discarded_packets_borrow_stream_const(message);

	gap->kind = ND_EVENT_LOST_PACKETS;
	gap->end = gap->time;
	if (bt_message_discarded_packets_get_count(message, &gap->lost) !=
	    BT_PROPERTY_AVAILABILITY_AVAILABLE)
		gap->lost = ND_UNKNOWN_COUNT;
	if (!bt_stream_class_discarded_packets_have_default_clock_snapshots(
		    bt_stream_borrow_class_const(stream)))
		return;
	read_time(
		bt_message_discarded_packets_borrow_beginning_default_clock_snapshot_const(message),
		&gap->time);
	read_time(bt_message_discarded_packets_borrow_end_default_clock_snapshot_const(message),
		  &gap->end);
}

enum nd_step nd_message_decode(const bt_message *message, const struct nd_selection *selection,
			       struct nd_event *event)
{
	switch (bt_message_get_type(message)) {
	case BT_MESSAGE_TYPE_EVENT:
		return decode_event(message, selection, event);
	case BT_MESSAGE_TYPE_DISCARDED_EVENTS:
		decode_lost_events(message, event);
		break;
	case BT_MESSAGE_TYPE_DISCARDED_PACKETS:
		decode_lost_packets(message, event);
		break;
	case BT_MESSAGE_TYPE_MESSAGE_ITERATOR_INACTIVITY:
		read_time(
			bt_message_message_iterator_inactivity_borrow_clock_snapshot_const(message),
			&event->time);
		return ND_STEP_PASSED;
	default:
		return ND_STEP_PASSED;
	}
	event->end = MAX(event->end, event->time);
	return event->end >= selection->begin ? ND_STEP_EVENT : ND_STEP_PASSED;
}

void nd_message_read_packet_begin(const bt_message *message, uint64_t *time)
{
	if (bt_message_get_type(message) != BT_MESSAGE_TYPE_PACKET_BEGINNING)
		return;

	const bt_stream *stream = bt_packet_borrow_stream_const(
		bt_message_packet_beginning_borrow_packet_const(message));
	if (bt_stream_class_packets_have_beginning_default_clock_snapshot(
		    bt_stream_borrow_class_const(stream)))
		read_time(bt_message_packet_beginning_borrow_default_clock_snapshot_const(message),
			  time);
}
