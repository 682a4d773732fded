/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/json.h"

#include "common/cleanup.h"
#include "common/text.h"

static int add(json_object *parent, const char *key, json_object *value)
{
	/* There may be thousands of streams, so keys are neither copied nor looked up. */
	const unsigned flags = JSON_C_OBJECT_ADD_KEY_IS_NEW | JSON_C_OBJECT_KEY_IS_CONSTANT;

	if (!parent)
		return -1;
	return key ? json_object_object_add_ex(parent, key, value, flags)
		   : json_object_array_add(parent, value);
}

json_object *nd_json_put(bool *ok, json_object *parent, const char *key, json_object *value)
{
	if (value && add(parent, key, value) == 0)
		return value;
	json_object_put(value);
	*ok = false;
	return NULL;
}

json_object *nd_json_put_object(bool *ok, json_object *parent, const char *key)
{
	return nd_json_put(ok, parent, key, json_object_new_object());
}

json_object *nd_json_put_array(bool *ok, json_object *parent, const char *key)
{
	return nd_json_put(ok, parent, key, json_object_new_array());
}

void nd_json_put_null(bool *ok, json_object *parent, const char *key)
{
	*ok &= add(parent, key, NULL) == 0;
}

void nd_json_put_flag(bool *ok, json_object *parent, const char *key, bool flag)
{
	nd_json_put(ok, parent, key, json_object_new_boolean(flag));
}

void nd_json_put_int(bool *ok, json_object *parent, const char *key, int64_t number)
{
	nd_json_put(ok, parent, key, json_object_new_int64(number));
}

void nd_json_put_count(bool *ok, json_object *parent, const char *key, uint64_t count)
{
	nd_json_put(ok, parent, key, json_object_new_uint64(count));
}

void nd_json_put_count_or_null(bool *ok, json_object *parent, const char *key, bool known,
			       uint64_t count)
{
	if (known)
		nd_json_put_count(ok, parent, key, count);
	else
		nd_json_put_null(ok, parent, key);
}

void nd_json_put_text(bool *ok, json_object *parent, const char *key, const char *text)
{
	ND_CLEANUP(nd_freep) char *printable = text ? nd_printable(text) : NULL;

	*ok &= printable || !text;
	nd_json_put_string(ok, parent, key, printable);
}

void nd_json_put_string(bool *ok, json_object *parent, const char *key, const char *text)
{
	if (text)
		nd_json_put(ok, parent, key, json_object_new_string(text));
	else
		nd_json_put_null(ok, parent, key);
}

void nd_json_put_nonempty(bool *ok, json_object *parent, const char *key, const char *text)
{
	nd_json_put_string(ok, parent, key, text && *text ? text : NULL);
}

const char *nd_json_line(json_object *object)
{
	return json_object_to_json_string_ext(object, JSON_C_TO_STRING_SPACED |
							      JSON_C_TO_STRING_NOSLASHESCAPE);
}
