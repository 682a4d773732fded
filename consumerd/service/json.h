/* SPDX-License-Identifier: GPL-2.0-only */
/* Building JSON. These take a NULL container for one that could not be made, and note any failure
 * in `ok`. Keys are literals. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>

/* These two return what they have added, or NULL. */
json_object *nd_json_put(bool *ok, json_object *object, const char *key, json_object *value);
json_object *nd_json_append_object(bool *ok, json_object *array);

void nd_json_put_null(bool *ok, json_object *object, const char *key);
void nd_json_put_count(bool *ok, json_object *object, const char *key, uint64_t count);

/* Made printable. NULL gives null. */
void nd_json_put_text(bool *ok, json_object *object, const char *key, const char *text);
