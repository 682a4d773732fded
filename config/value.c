/* SPDX-License-Identifier: GPL-2.0-only */
#include "config/value.h"

#include "common/cleanup.h"
#include "common/units.h"
#include "config/spelling.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>

#define MIN_SIZE (16 * ND_KIB)
#define MAX_SIZE (8192 * ND_GIB)

enum {
	MAX_KEYS = 32, /* in one table */
	MAX_PATHS = 256
};

int nd_value_blame(const struct nd_value *value, struct nd_error *err)
{
	return nd_config_blame(value->config, &value->origin, err);
}

int nd_value_reject(const struct nd_value *value, struct nd_error *err, const char *format, ...)
{
	char cause[sizeof(err->text)];
	va_list args;

	va_start(args, format);
	vsnprintf(cause, sizeof(cause), format, args);
	va_end(args);
	nd_reject(err, -EINVAL, "%s", cause);
	return nd_value_blame(value, err);
}

static const char *scalar_of(const yaml_node_t *node)
{
	return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static const char *shape_of(const yaml_node_t *node)
{
	return node->type == YAML_SEQUENCE_NODE ? "a list" : "'key: value' pairs";
}

static struct nd_value child_of(const struct nd_value *parent, int index)
{
	struct nd_value child = *parent;

	child.node = yaml_document_get_node(parent->document, index);
	child.origin.line = (unsigned)child.node->start_mark.line + 1;
	return child;
}

/* Nothing at all, "~" or "null". */
static bool is_empty(const struct nd_value *value)
{
	const char *text = scalar_of(value->node);

	return text && value->node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	       (*text == '\0' || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0);
}

const char *nd_value_text(const struct nd_value *value, struct nd_error *err)
{
	const char *text = scalar_of(value->node);

	if (!text)
		nd_value_reject(value, err, "expected a single value, found %s",
				shape_of(value->node));
	return text;
}

bool nd_parse_number(const char *text, unsigned max, unsigned *number)
{
	char *end;
	unsigned long parsed = strtoul(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end != '\0' || parsed > max)
		return false;
	*number = (unsigned)parsed;
	return true;
}

int nd_value_choice(const struct nd_value *value, const char *const *names, size_t count,
		    struct nd_error *err)
{
	struct nd_spelling spelling = {.typed = nd_value_text(value, err)};

	if (!spelling.typed)
		return err->code;
	for (size_t i = 0; i < count; i++) {
		if (strcasecmp(spelling.typed, names[i]) == 0)
			return (int)i;
		nd_spelling_offer(&spelling, names[i]);
	}
	if (spelling.nearest)
		return nd_value_reject(value, err, "'%.60s' is not one of %s; did you mean '%s'?",
				       spelling.typed, spelling.offered, spelling.nearest);
	return nd_value_reject(value, err, "'%.60s' is not one of %s", spelling.typed,
			       spelling.offered);
}

static int reject_as_mapping(const struct nd_value *value, struct nd_error *err)
{
	const char *text = scalar_of(value->node);

	if (!text)
		return nd_value_reject(value, err, "expected 'key: value' pairs, found a list");
	return nd_value_reject(value, err, "expected 'key: value' pairs, found '%.60s'%s", text,
			       strchr(text, ':') ? "; put a space after the colon" : "");
}

static void append_key(struct nd_config_origin *origin, const char *key)
{
	size_t used = strlen(origin->key);

	snprintf(origin->key + used, sizeof(origin->key) - used, "%s%s", used ? "." : "", key);
}

int nd_value_each_entry(const struct nd_value *value,
			int (*visit)(const char *key, const struct nd_value *entry, void *context,
				     struct nd_error *err),
			void *context, struct nd_error *err)
{
	if (is_empty(value))
		return 0;
	if (value->node->type != YAML_MAPPING_NODE)
		return reject_as_mapping(value, err);

	for (const yaml_node_pair_t *pair = value->node->data.mapping.pairs.start;
	     pair < value->node->data.mapping.pairs.top; pair++) {
		struct nd_value entry = child_of(value, pair->key);
		const char *key = scalar_of(entry.node);

		if (!key)
			return nd_value_reject(&entry, err, "expected a key, found %s",
					       shape_of(entry.node));
		append_key(&entry.origin, key);
		entry.node = yaml_document_get_node(value->document, pair->value);
		if (visit(key, &entry, context, err) < 0)
			return err->code;
	}
	return 0;
}

static int reject_unknown_key(const char *name, const struct nd_value *entry,
			      const struct nd_key *keys, struct nd_error *err)
{
	struct nd_spelling spelling = {.typed = name};
	bool nested = strcmp(entry->origin.key, name) != 0;

	for (const struct nd_key *key = keys; key->name; key++)
		nd_spelling_offer(&spelling, key->name);
	if (strchr(name, ':'))
		return nd_value_reject(entry, err, "unknown key; put a space after the colon");
	if (spelling.nearest)
		return nd_value_reject(entry, err, "unknown key; did you mean '%s'?",
				       spelling.nearest);
	if (strcmp(name, "<<") == 0)
		return nd_value_reject(entry, err, "YAML merge keys are not supported");
	/* YAML reads {cpus: 0,2} as two keys. */
	if ((isdigit((unsigned char)*name) || *name == '/') && is_empty(entry) && nested)
		return nd_value_reject(entry, err,
				       "unknown key; inside { }, a list with commas needs [ ]");
	return nd_value_reject(entry, err, "unknown key; the keys here are %s", spelling.offered);
}

struct table_reading {
	const struct nd_key *keys;
	char *object;
	unsigned seen_on_line[MAX_KEYS];
};

static int read_key(const char *name, const struct nd_value *entry, void *context,
		    struct nd_error *err)
{
	struct table_reading *reading = context;
	const struct nd_key *key = reading->keys;

	while (key->name && strcmp(key->name, name) != 0)
		key++;
	if (!key->name)
		return reject_unknown_key(name, entry, reading->keys, err);

	assert(key - reading->keys < MAX_KEYS);
	unsigned *seen = &reading->seen_on_line[key - reading->keys];
	if (*seen)
		return nd_value_reject(entry, err, "duplicate key, first given on line %u", *seen);
	*seen = entry->origin.line;
	return is_empty(entry) ? 0 : key->read(entry, reading->object + key->offset, err);
}

int nd_value_read_keys(const struct nd_value *value, const struct nd_key *keys, void *object,
		       struct nd_error *err)
{
	struct table_reading reading = {.keys = keys, .object = object};

	return nd_value_each_entry(value, read_key, &reading, err);
}

int nd_value_each_item(const struct nd_value *value, nd_value_reader *read, void *field,
		       struct nd_error *err)
{
	if (value->node->type != YAML_SEQUENCE_NODE)
		return read(value, field, err);

	for (const yaml_node_item_t *index = value->node->data.sequence.items.start;
	     index < value->node->data.sequence.items.top; index++) {
		struct nd_value item = child_of(value, *index);

		if (is_empty(&item))
			return nd_value_reject(&item, err, "the list has an empty item");
		if (read(&item, field, err) < 0)
			return err->code;
	}
	return 0;
}

static int check_path(const struct nd_value *value, const char *text, struct nd_error *err)
{
	const char *home = getenv("HOME");

	if (*text == '\0')
		return nd_value_reject(value, err, "the path is empty");
	for (const char *c = text; *c; c++)
		if (iscntrl((unsigned char)*c))
			return nd_value_reject(value, err, "the path holds a control character");
	if (*text == '$')
		return nd_value_reject(value, err, "'%.60s': variables are not expanded", text);
	if (*text == '~' && text[1] != '/' && text[1] != '\0')
		return nd_value_reject(value, err, "'%.60s': only '~/' is expanded", text);
	if (*text == '~' && !(home && *home == '/'))
		return nd_value_reject(value, err, "'%.60s': HOME is not an absolute path", text);
	return 0;
}

/* Relative to the file, because the drop-in has no working directory of the user's choosing. */
static char *make_absolute(const char *text, const char *config_path)
{
	int folder_length = (int)(strrchr(config_path, '/') - config_path);
	char *path;

	if (*text == '/')
		return strdup(text);
	if (*text == '~')
		return asprintf(&path, "%s%s", getenv("HOME"), text + 1) < 0 ? NULL : path;
	return asprintf(&path, "%.*s/%s", folder_length, config_path, text) < 0 ? NULL : path;
}

char *nd_value_path(const struct nd_value *value, struct nd_error *err)
{
	const char *text = nd_value_text(value, err);

	if (!text || check_path(value, text, err) < 0)
		return NULL;

	char *path = make_absolute(text, value->config->path);
	if (!path)
		nd_value_reject(value, err, "out of memory");
	return path;
}

int nd_value_copy_path(const struct nd_value *value, char field[PATH_MAX], const char *text,
		       struct nd_error *err)
{
	if (!memccpy(field, text, '\0', PATH_MAX))
		return nd_value_reject(value, err, "the path is over %d bytes", PATH_MAX - 1);
	return 0;
}

int nd_value_read_path(const struct nd_value *value, void *field, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *path = nd_value_path(value, err);

	return path ? nd_value_copy_path(value, field, path, err) : err->code;
}

static int add_path(const struct nd_value *value, void *field, struct nd_error *err)
{
	struct nd_config_paths *paths = field;

	if (paths->count == MAX_PATHS)
		return nd_value_reject(value, err, "more than %d paths", MAX_PATHS);

	struct nd_config_path *items = reallocarray(paths->items, paths->count + 1, sizeof(*items));
	if (!items)
		return nd_value_reject(value, err, "out of memory");
	paths->items = items;

	struct nd_config_path *item = &items[paths->count++];
	*item = (struct nd_config_path){nd_value_path(value, err), value->origin};
	return item->path ? 0 : err->code;
}

int nd_value_read_paths(const struct nd_value *value, void *field, struct nd_error *err)
{
	struct nd_config_paths *paths = field;

	paths->given = true;
	return nd_value_each_item(value, add_path, paths, err);
}

static int add_cpus(const struct nd_value *value, void *field, struct nd_error *err)
{
	const char *text = nd_value_text(value, err);
	struct nd_cpuset *set = field, more;

	if (!text)
		return err->code;
	if (nd_cpuset_parse(text, &more, err) < 0)
		return nd_value_blame(value, err);
	*set = nd_cpuset_or(set, &more);
	return 0;
}

int nd_value_read_cpus(const struct nd_value *value, void *field, struct nd_error *err)
{
	struct nd_config_cpus *cpus = field;

	cpus->origin = value->origin;
	if (nd_value_each_item(value, add_cpus, &cpus->set, err) < 0)
		return err->code;
	return nd_cpuset_is_empty(&cpus->set) ? nd_value_reject(value, err, "names no CPU") : 0;
}

int nd_value_read_size(const struct nd_value *value, void *field, struct nd_error *err)
{
	const char *text = nd_value_text(value, err);
	struct nd_config_size *size = field;

	if (!text)
		return err->code;
	if (nd_size_parse(text, &size->bytes, err) < 0)
		return nd_value_blame(value, err);
	if (size->bytes > 0 && size->bytes < MIN_SIZE)
		return nd_value_reject(value, err, "'%.60s' is under %s; is its unit missing?",
				       text, nd_size_format(MIN_SIZE).text);
	if (size->bytes > MAX_SIZE)
		return nd_value_reject(value, err, "'%.60s' is past the limit of %s", text,
				       nd_size_format(MAX_SIZE).text);
	size->given = true;
	return 0;
}

int nd_value_read_bytes(const struct nd_value *value, uint64_t least, bool may_be_zero,
			uint64_t *bytes, struct nd_error *err)
{
	struct nd_config_size size = {0};

	if (nd_value_read_size(value, &size, err) < 0)
		return err->code;
	if (size.bytes < least && (size.bytes > 0 || !may_be_zero))
		return nd_value_reject(value, err, "it is under %s", nd_size_format(least).text);
	*bytes = size.bytes;
	return 0;
}
