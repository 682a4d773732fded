/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/where.h"

#include "common/cleanup.h"
#include "common/macros.h"
#include "common/text.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>

/* Parsing and evaluation are recursive. */
#define MAX_TERMS 1000

enum operation {
	OP_EQUAL,
	OP_UNEQUAL,
	OP_AT_MOST,
	OP_AT_LEAST,
	OP_LESS,
	OP_GREATER,
	OP_MATCHES,
	OP_HAS_BITS,
	OP_IS_SET,
	OP_NOT,
	OP_AND,
	OP_OR,
};

static const char *const comparisons[] = {"==", "!=", "<=", ">=", "<", ">", "~", "&"};

struct operand {
	char *text; /* a field's path, or a string */
	bool is_field;
	struct nd_field constant;
};

struct nd_where {
	enum operation operation;
	struct nd_where *left, *right;
	struct operand a, b;
};

struct parser {
	const char *at;
	unsigned terms;
	nd_words *fields;
	struct nd_error *err;
};

static struct nd_where *wrap(struct nd_where **inner, enum operation operation)
{
	struct nd_where *node = nd_allocated(malloc(sizeof(*node)));

	*node = (struct nd_where){.operation = operation, .left = *inner};
	return *inner = node;
}

static bool is_next(struct parser *parser, const char *token)
{
	parser->at += strspn(parser->at, " \t\r\n");
	return nd_starts_with(parser->at, token);
}

static bool take(struct parser *parser, const char *token)
{
	const bool found = is_next(parser, token);

	parser->at += found ? strlen(token) : 0;
	return found;
}

static int expected(const struct parser *parser, const char *what)
{
	if (!*parser->at)
		return nd_reject(parser->err, -EINVAL, "expected %s at its end", what);
	return nd_reject(parser->err, -EINVAL, "expected %s at '%.40s'", what, parser->at);
}

static int parse_string(struct parser *parser, struct operand *operand)
{
	const char quote = *parser->at++;
	char *out = operand->text = nd_allocated(calloc(strlen(parser->at) + 1, 1));

	for (; *parser->at != quote; *out++ = *parser->at++) {
		if (!*parser->at)
			return expected(parser, "a closing quote");
		parser->at +=
			*parser->at == '\\' && (parser->at[1] == quote || parser->at[1] == '\\');
	}
	parser->at++;
	operand->constant.type = ND_FIELD_STRING;
	operand->constant.string.bytes = operand->text;
	operand->constant.string.length = strlen(operand->text);
	return 0;
}

static int parse_number(struct parser *parser, struct nd_field *constant)
{
	char *end;
	const long double value = strtold(parser->at, &end);

	if (end == parser->at || isalnum((unsigned char)*end) || *end == '.')
		return expected(parser, "a number without a unit");
	parser->at = end;
	if (value < INT64_MIN || value > UINT64_MAX || value != (long double)(__int128)value)
		*constant = (struct nd_field){.type = ND_FIELD_REAL, .real = (double)value};
	else if (value < 0)
		*constant = (struct nd_field){.type = ND_FIELD_SIGNED, .integer = (int64_t)value};
	else
		*constant = (struct nd_field){.integer = (uint64_t)value};
	return 0;
}

static int parse_operand(struct parser *parser, struct operand *operand)
{
	size_t length = 0;

	if (is_next(parser, "\"") || is_next(parser, "'"))
		return parse_string(parser, operand);
	if (isdigit((unsigned char)parser->at[*parser->at == '-']))
		return parse_number(parser, &operand->constant);
	while (parser->at[length] &&
	       (isalnum((unsigned char)parser->at[length]) || strchr("_$.[]", parser->at[length])))
		length++;
	if (length == 0)
		return expected(parser, "a field, a number or text in quotes");
	operand->is_field = true;
	*nd_list_add(parser->fields) = operand->text = nd_allocated(strndup(parser->at, length));
	parser->at += length;
	return 0;
}

static int parse_chain(struct parser *parser, struct nd_where **result, enum operation operation);

static int parse_term(struct parser *parser, struct nd_where **result)
{
	if (++parser->terms > MAX_TERMS)
		return nd_reject(parser->err, -E2BIG, "it has over %d terms", MAX_TERMS);
	if (take(parser, "!"))
		return parse_term(parser, &wrap(result, OP_NOT)->left);
	if (take(parser, "("))
		return parse_chain(parser, result, OP_OR)
			       ?: (take(parser, ")") ? 0 : expected(parser, "')'"));

	struct nd_where *node = wrap(result, OP_IS_SET);
	if (parse_operand(parser, &node->a) < 0)
		return parser->err->code;
	for (size_t i = 0; i < ND_ARRAY_SIZE(comparisons) && !is_next(parser, "&&"); i++)
		if (take(parser, comparisons[i])) {
			node->operation = i;
			return parse_operand(parser, &node->b);
		}
	return is_next(parser, "=") ? expected(parser, "'=='") : 0;
}

static int parse_chain(struct parser *parser, struct nd_where **result, enum operation operation)
{
	for (struct nd_where **next = result;; next = &wrap(result, operation)->right) {
		if ((operation == OP_OR ? parse_chain(parser, next, OP_AND)
					: parse_term(parser, next)) < 0)
			return parser->err->code;
		if (!take(parser, operation == OP_OR ? "||" : "&&"))
			return 0;
	}
}

int nd_where_add(struct nd_where **where, const char *text, nd_words *fields, struct nd_error *err)
{
	struct parser parser = {.at = text, .fields = fields, .err = err};

	if (parse_chain(&parser, *where ? &wrap(where, OP_AND)->right : where, OP_OR) < 0)
		return err->code;
	return *parser.at ? expected(&parser, "a comparison, && or ||") : 0;
}

static const struct nd_field *value_of(const struct operand *operand, const struct nd_event *event)
{
	return operand->is_field ? nd_event_find(event, operand->text) : &operand->constant;
}

/* A number that has a label compares with text by that. */
static char *text_of(const struct nd_field *field)
{
	if (field->type == ND_FIELD_STRING)
		return nd_allocated(strndup(field->string.bytes, field->string.length));
	return field->label ? nd_allocated(strdup(field->label)) : NULL;
}

static bool is_in_order(enum operation operation, long double a, long double b)
{
	switch (operation) {
	case OP_EQUAL:
		return a == b;
	case OP_UNEQUAL:
		return a != b;
	case OP_AT_MOST:
		return a <= b;
	case OP_AT_LEAST:
		return a >= b;
	case OP_LESS:
		return a < b;
	case OP_GREATER:
		return a > b;
	default:
		return false;
	}
}

static bool compare(enum operation operation, const struct nd_field *a, const struct nd_field *b)
{
	long double x, y;

	if (!a || !b)
		return false;
	if (operation == OP_HAS_BITS)
		return a->type < ND_FIELD_REAL && b->type < ND_FIELD_REAL &&
		       (a->integer & b->integer);
	if (nd_field_number(a, &x) && nd_field_number(b, &y))
		return is_in_order(operation, x, y);

	ND_CLEANUP(nd_freep) char *first = text_of(a), *second = text_of(b);
	if (!first || !second)
		return false;
	if (operation == OP_MATCHES)
		return fnmatch(second, first, 0) == 0;

	const int order = strcmp(first, second);
	return is_in_order(operation, order, 0);
}

static bool is_set(const struct nd_field *field)
{
	long double number;

	return nd_field_number(field, &number) ? number != 0 : field != NULL;
}

bool nd_where_holds(const struct nd_where *where, const struct nd_event *event)
{
	switch (where->operation) {
	case OP_NOT:
		return !nd_where_holds(where->left, event);
	case OP_AND:
		return nd_where_holds(where->left, event) && nd_where_holds(where->right, event);
	case OP_OR:
		return nd_where_holds(where->left, event) || nd_where_holds(where->right, event);
	case OP_IS_SET:
		return is_set(value_of(&where->a, event));
	default:
		return compare(where->operation, value_of(&where->a, event),
			       value_of(&where->b, event));
	}
}

void nd_where_free(struct nd_where *where)
{
	if (!where)
		return;
	nd_where_free(where->left);
	nd_where_free(where->right);
	free(where->a.text);
	free(where->b.text);
	free(where);
}
