/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>

/* Building JSON. Each call adds a member to an object, or with a NULL `key` an item to an array.
 * Keys are literals. A failure clears `ok`, and later calls accept the NULL that it gave. */

/* These three return what they have added, or NULL. */
json_object *nd_json_put(bool *ok, json_object *parent, const char *key, json_object *value);
json_object *nd_json_put_object(bool *ok, json_object *parent, const char *key);
json_object *nd_json_put_array(bool *ok, json_object *parent, const char *key);

void nd_json_put_null(bool *ok, json_object *parent, const char *key);
void nd_json_put_flag(bool *ok, json_object *parent, const char *key, bool flag);
void nd_json_put_int(bool *ok, json_object *parent, const char *key, int64_t number);
void nd_json_put_count(bool *ok, json_object *parent, const char *key, uint64_t count);
void nd_json_put_count_or_null(bool *ok, json_object *parent, const char *key, bool known,
			       uint64_t count);

/* The first makes the text printable, and the others keep its bytes. NULL gives null, and for the
 * last so does "". */
void nd_json_put_text(bool *ok, json_object *parent, const char *key, const char *text);
void nd_json_put_string(bool *ok, json_object *parent, const char *key, const char *text);
void nd_json_put_nonempty(bool *ok, json_object *parent, const char *key, const char *text);

/* One line, which lasts as long as the object. NULL without memory. */
const char *nd_json_line(json_object *object);

/* For ND_CLEANUP. */
static inline void nd_json_putp(json_object **object)
{
	json_object_put(*object);
}
