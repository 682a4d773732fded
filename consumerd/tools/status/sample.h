/* SPDX-License-Identifier: GPL-2.0-only */
/* An engine's answer, kept as JSON so that fields from a later version pass through. The engine may
 * be another user's: whatever shape its answer has, a missing field reads as zero or empty. */
#pragma once

#include "common/error.h"
#include "common/json.h"

#include <json-c/json.h>
#include <stdio.h>

/* The caller puts `*sample`, after a failure too. */
int nd_sample_take(json_object **sample, const char *control_path, struct nd_error *err);

/* Adds to `sample` how fast its counters have risen since `earlier`. */
int nd_sample_add_rates(json_object *sample, json_object *earlier, struct nd_error *err);

uint64_t nd_sample_number(json_object *object, const char *key);
double nd_sample_seconds(json_object *object, const char *nanoseconds_key);
const char *nd_sample_text(json_object *object, const char *key);
size_t nd_sample_count(json_object *object, const char *list);

/* NULL past the end, or if it is not an object. */
json_object *nd_sample_item(json_object *object, const char *list, size_t index);

#define nd_sample_for_each(item, object, list) \
	for (size_t index_ = 0; ((item) = nd_sample_item(object, list, index_)); index_++)

/* Writes a text from a sample so that it is safe on a terminal. */
void nd_sample_print(FILE *out, const char *text);

/* Whether the certificate of a sample, or of one of its hosts, has expired or is about to. */
bool nd_sample_expires_soon(json_object *object);
