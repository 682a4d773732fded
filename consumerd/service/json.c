/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/json.h"

#include "common/cleanup.h"
#include "common/printable.h"

json_object *nd_json_put(bool *ok, json_object *object, const char *key, json_object *value)
{
	/* There may be thousands of streams, and every key is a literal. */
	const unsigned flags = JSON_C_OBJECT_ADD_KEY_IS_NEW | JSON_C_OBJECT_KEY_IS_CONSTANT;

	if (object && value && json_object_object_add_ex(object, key, value, flags) == 0)
		return value;
	json_object_put(value);
	*ok = false;
	return NULL;
}

json_object *nd_json_append_object(bool *ok, json_object *array)
{
	json_object *object = json_object_new_object();

	if (array && object && json_object_array_add(array, object) == 0)
		return object;
	json_object_put(object);
	*ok = false;
	return NULL;
}

void nd_json_put_null(bool *ok, json_object *object, const char *key)
{
	if (!object || json_object_object_add(object, key, NULL) < 0)
		*ok = false;
}

void nd_json_put_count(bool *ok, json_object *object, const char *key, uint64_t count)
{
	nd_json_put(ok, object, key, json_object_new_uint64(count));
}

void nd_json_put_text(bool *ok, json_object *object, const char *key, const char *text)
{
	ND_CLEANUP(nd_freep) char *printable = text ? nd_printable(text) : NULL;

	if (text)
		nd_json_put(ok, object, key, printable ? json_object_new_string(printable) : NULL);
	else
		nd_json_put_null(ok, object, key);
}
