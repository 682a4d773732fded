/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads YAML nodes into C fields, led by tables of keys. Every error made here has already been
 * given its file, line and key. */
#pragma once

#include "common/error.h"
#include "config/config.h"

#include <yaml.h>

struct nd_value {
	const struct nd_config *config;
	yaml_document_t *document;
	const yaml_node_t *node;
	struct nd_config_origin origin;
};

typedef int nd_value_reader(const struct nd_value *value, void *field, struct nd_error *err);

/* A table of these ends with a row of zeros. */
struct nd_key {
	const char *name;
	nd_value_reader *read;
	size_t offset; /* of the field that `read` fills */
};

int nd_value_reject(const struct nd_value *value, struct nd_error *err, const char *format, ...)
	ND_PRINTF(3, 4);

/* Adds the value's file, line and key to an error from elsewhere. Returns its code. */
int nd_value_blame(const struct nd_value *value, struct nd_error *err);

/* The text of a scalar. Fails with NULL for a list or a mapping. */
const char *nd_value_text(const struct nd_value *value, struct nd_error *err);

/* True if `text` is all decimal digits and at most `max`. */
bool nd_parse_number(const char *text, unsigned max, unsigned *number);

/* Returns the index of the value in `names`. */
int nd_value_choice(const struct nd_value *value, const char *const *names, size_t count,
		    struct nd_error *err);

/* The same, into a field of an enum type, which a failure spoils. */
#define nd_value_read_enum(value, names, field, err) \
	(*(int *)(field) = nd_value_choice(value, names, ND_ARRAY_SIZE(names), err))

/* A size of at least `least`, or else 0 where that means no limit. */
int nd_value_read_bytes(const struct nd_value *value, uint64_t least, bool may_be_zero,
			uint64_t *bytes, struct nd_error *err);

/* Calls `visit` for each entry of a mapping. The entry's origin is the line of its key. */
int nd_value_each_entry(const struct nd_value *value,
			int (*visit)(const char *key, const struct nd_value *entry, void *context,
				     struct nd_error *err),
			void *context, struct nd_error *err);

/* Fills `object` from a mapping. A key with an empty value leaves its field alone. */
int nd_value_read_keys(const struct nd_value *value, const struct nd_key *keys, void *object,
		       struct nd_error *err);

/* Calls `read` for each item of a list, or once for a single value. */
int nd_value_each_item(const struct nd_value *value, nd_value_reader *read, void *field,
		       struct nd_error *err);

/* Absolute, and the caller's to free; NULL on failure. */
char *nd_value_path(const struct nd_value *value, struct nd_error *err);

int nd_value_copy_path(const struct nd_value *value, char field[PATH_MAX], const char *text,
		       struct nd_error *err);

nd_value_reader nd_value_read_path; /* into char[PATH_MAX] */
nd_value_reader nd_value_read_size; /* into struct nd_config_size */

/* These take a list or a single value. */
nd_value_reader nd_value_read_paths; /* into struct nd_config_paths */
nd_value_reader nd_value_read_cpus;  /* into struct nd_config_cpus */

/* document.c: from a file to a YAML tree of bounded size. Knows no keys. */

/* Errors start with the path and, where there is one, the line. After success the caller owes
 * yaml_document_delete. The document has no root if the file holds only comments. */
int nd_document_load(yaml_document_t *document, const char *path, struct nd_error *err);
