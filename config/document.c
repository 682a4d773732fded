/* SPDX-License-Identifier: GPL-2.0-only */
#include "config/value.h"

#include "common/cleanup.h"
#include "common/text.h"
#include "common/units.h"

#include <errno.h>
#include <stdbool.h>

#define NO_BREAK_SPACE "\u00a0"
#define NO_BREAK_ADVICE "this line has a no-break space (U+00A0); type a plain one"

enum {
	MAX_BYTES = 64 * 1024,
	MAX_DEPTH = 16,
	MAX_ALIASES = 256,
	MAX_QUOTED = 80
};

struct source {
	const char *path;
	char *text; /* terminated */
	size_t size;
};

struct tally {
	unsigned documents, depth, aliases;
};

static int read_source(struct source *source, struct nd_error *err)
{
	FILE *file = fopen(source->path, "re");

	if (!file)
		return nd_fail(err, -errno, "%s", source->path);
	source->size = fread(source->text, 1, MAX_BYTES + 1, file);
	int code = ferror(file) ? -errno : 0;
	fclose(file);
	if (code < 0)
		return nd_fail(err, code, "%s", source->path);
	if (source->size > MAX_BYTES)
		return nd_reject(err, -EFBIG, "%s: a configuration may not be larger than %s",
				 source->path, nd_size_format(MAX_BYTES).text);
	return 0;
}

/* Lines count from 0 here, as in libyaml. */
static size_t line_at(const struct source *source, size_t offset)
{
	size_t line = 0;

	for (size_t i = 0; i < MIN(offset, source->size); i++)
		line += source->text[i] == '\n';
	return line;
}

static const char *start_of_line(const struct source *source, size_t line)
{
	const char *start = source->text;

	for (; line > 0 && *start; start++)
		line -= *start == '\n';
	return start;
}

/* libyaml knows no key yet, so the quoted line has to show it. */
static int explain_syntax(const yaml_parser_t *parser, const struct source *source,
			  struct nd_error *err)
{
	size_t line = parser->problem_mark.line;
	const char *start =
		parser->encoding == YAML_UTF8_ENCODING ? start_of_line(source, line) : "";
	const char *words = start + strspn(start, " \t");
	int length = (int)MIN(strcspn(words, "\r\n"), MAX_QUOTED);

	if (memchr(start, '\t', (size_t)(words - start)))
		nd_reject(err, -EINVAL, "YAML is indented with spaces, and this line has a tab");
	else if (parser->context &&
		 (parser->context_mark.line != line || parser->error == YAML_COMPOSER_ERROR))
		nd_reject(err, -EINVAL, "invalid YAML: %s, %s from line %zu", parser->problem,
			  parser->context, parser->context_mark.line + 1);
	else
		nd_reject(err, -EINVAL, "invalid YAML at column %zu: %s",
			  parser->problem_mark.column + 1, parser->problem);
	if (length > 0)
		nd_wrap(err, "'%.*s'", length, words);
	return nd_wrap(err, "%s:%zu", source->path, line + 1);
}

/* These come with text pasted from a web page, and libyaml stumbles only on the next line. */
static const char *find_no_break_space(const yaml_parser_t *parser, const struct source *source)
{
	size_t line = parser->problem_mark.line;
	const char *found = strstr(start_of_line(source, line ? line - 1 : 0), NO_BREAK_SPACE);

	return found && found < start_of_line(source, line + 1) ? found : NULL;
}

static int explain(const yaml_parser_t *parser, const struct source *source, struct nd_error *err)
{
	if (parser->error == YAML_MEMORY_ERROR)
		return nd_fail(err, -ENOMEM, "%s", source->path);
	if (parser->error == YAML_READER_ERROR)
		return nd_reject(err, -EILSEQ, "%s:%zu: not UTF-8 text: %s", source->path,
				 line_at(source, parser->problem_offset) + 1, parser->problem);

	const char *space = find_no_break_space(parser, source);
	if (space)
		return nd_reject(err, -EINVAL, "%s:%zu: " NO_BREAK_ADVICE, source->path,
				 line_at(source, (size_t)(space - source->text)) + 1);
	return explain_syntax(parser, source, err);
}

static const char *tag_of(const yaml_event_t *event)
{
	switch (event->type) {
	case YAML_SCALAR_EVENT:
		return (const char *)event->data.scalar.tag;
	case YAML_SEQUENCE_START_EVENT:
		return (const char *)event->data.sequence_start.tag;
	case YAML_MAPPING_START_EVENT:
		return (const char *)event->data.mapping_start.tag;
	default:
		return NULL;
	}
}

static int check_event(const yaml_event_t *event, struct tally *tally, struct nd_error *err)
{
	yaml_event_type_t type = event->type;
	bool opens = type == YAML_SEQUENCE_START_EVENT || type == YAML_MAPPING_START_EVENT;
	bool has_text = type == YAML_SCALAR_EVENT && event->data.scalar.length > 0;
	const char *tag = tag_of(event);

	tally->documents += type == YAML_DOCUMENT_START_EVENT;
	tally->aliases += type == YAML_ALIAS_EVENT;
	tally->depth += opens;
	tally->depth -= type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT;

	/* A closing "---" with nothing after it does no harm. */
	if (tally->documents > 1 && (opens || has_text))
		return nd_reject(err, -EINVAL,
				 "a second YAML document starts here; remove the '---' above");
	if (tally->depth > MAX_DEPTH)
		return nd_reject(err, -EINVAL, "nested more than %d levels deep", MAX_DEPTH);
	if (tally->aliases > MAX_ALIASES)
		return nd_reject(err, -EINVAL, "more than %d aliases", MAX_ALIASES);
	if (tag && !nd_starts_with(tag, "tag:yaml.org,"))
		return nd_reject(err, -EINVAL, "the YAML tag '%.60s' is not supported", tag);
	if (has_text && memchr(event->data.scalar.value, '\0', event->data.scalar.length))
		return nd_reject(err, -EINVAL, "the text holds a NUL character");
	if (has_text && event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	    strstr((const char *)event->data.scalar.value, NO_BREAK_SPACE))
		return nd_reject(err, -EINVAL, NO_BREAK_ADVICE);
	return 0;
}

static int start_parser(yaml_parser_t *parser, const struct source *source, struct nd_error *err)
{
	if (!yaml_parser_initialize(parser))
		return nd_fail(err, -ENOMEM, "%s", source->path);
	yaml_parser_set_input_string(parser, (const unsigned char *)source->text, source->size);
	return 0;
}

/* libyaml's tree builder has no limits and stops after one document, so this pass comes first. */
static int check_events(const struct source *source, struct nd_error *err)
{
	ND_CLEANUP(yaml_parser_delete) yaml_parser_t parser;
	struct tally tally = {0};

	if (start_parser(&parser, source, err) < 0)
		return err->code;
	for (;;) {
		ND_CLEANUP(yaml_event_delete) yaml_event_t event;

		if (!yaml_parser_parse(&parser, &event))
			return explain(&parser, source, err);
		if (check_event(&event, &tally, err) < 0)
			return nd_wrap(err, "%s:%zu", source->path, event.start_mark.line + 1);
		if (event.type == YAML_STREAM_END_EVENT)
			return 0;
	}
}

static int build_tree(yaml_document_t *document, const struct source *source, struct nd_error *err)
{
	ND_CLEANUP(yaml_parser_delete) yaml_parser_t parser;

	if (start_parser(&parser, source, err) < 0)
		return err->code;
	return yaml_parser_load(&parser, document) ? 0 : explain(&parser, source, err);
}

int nd_document_load(yaml_document_t *document, const char *path, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *text = calloc(MAX_BYTES + 1, 1);
	struct source source = {.path = path, .text = text};

	if (!text)
		return nd_fail(err, -ENOMEM, "%s", path);
	if (read_source(&source, err) < 0 || check_events(&source, err) < 0)
		return err->code;
	return build_tree(document, &source, err);
}
