/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/ctf/tsdl.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static size_t length_of(struct nd_ctf_text text)
{
	return text.at ? (size_t)(text.end - text.at) : 0;
}

static struct nd_ctf_text span_of(const char *text)
{
	return (struct nd_ctf_text){text, strchr(text, '\0')};
}

static bool begins_with(struct nd_ctf_text text, const char *start)
{
	return length_of(text) >= strlen(start) && memcmp(text.at, start, strlen(start)) == 0;
}

/* Stops at a comment that has no end. */
static void skip_spacing(struct nd_ctf_text *rest)
{
	while (length_of(*rest) > 0) {
		const char *end;

		if (isspace((unsigned char)*rest->at))
			rest->at++;
		else if (begins_with(*rest, "//"))
			rest->at = memchr(rest->at, '\n', length_of(*rest)) ?: rest->end;
		else if (begins_with(*rest, "/*") &&
			 (end = memmem(rest->at + 2, length_of(*rest) - 2, "*/", 2)))
			rest->at = end + 2;
		else
			return;
	}
}

/* "packet.header" and "-1" are one word each. */
static bool is_of_word(char letter)
{
	return isalnum((unsigned char)letter) || letter == '_' || letter == '.' || letter == '-';
}

static const char *end_of_token(struct nd_ctf_text text)
{
	const char *at = text.at + 1;

	if (begins_with(text, "/*"))
		return text.end;
	if (begins_with(text, ":="))
		return at + 1;
	if (*text.at == '"') {
		while (at < text.end && *at != '"')
			at += *at == '\\' && at + 1 < text.end ? 2 : 1;
		return at + (at < text.end);
	}
	while (is_of_word(*text.at) && at < text.end && is_of_word(*at))
		at++;
	return at;
}

bool nd_tsdl_next_token(struct nd_ctf_text *rest, struct nd_ctf_text *token)
{
	skip_spacing(rest);
	if (length_of(*rest) == 0)
		return false;
	*token = (struct nd_ctf_text){rest->at, end_of_token(*rest)};
	rest->at = token->end;
	return true;
}

/* Takes off all up to the first `mark` outside braces, and gives what came before that. */
static bool take_until(struct nd_ctf_text *rest, char mark, struct nd_ctf_text *taken)
{
	struct nd_ctf_text left = *rest, token;

	for (long depth = 0; nd_tsdl_next_token(&left, &token);) {
		if (depth == 0 && *token.at == mark) {
			*taken = (struct nd_ctf_text){rest->at, token.at};
			*rest = left;
			return true;
		}
		depth += (*token.at == '{') - (*token.at == '}');
	}
	return false;
}

bool nd_tsdl_next_statement(struct nd_ctf_text *rest, struct nd_ctf_text *statement)
{
	return take_until(rest, ';', statement);
}

static bool skip_tokens(struct nd_ctf_text *rest, struct nd_ctf_text tokens)
{
	struct nd_ctf_text left = *rest, wanted, found;

	while (nd_tsdl_next_token(&tokens, &wanted))
		if (!nd_tsdl_next_token(&left, &found) || length_of(found) != length_of(wanted) ||
		    memcmp(found.at, wanted.at, length_of(found)) != 0)
			return false;
	*rest = left;
	return true;
}

bool nd_tsdl_skip(struct nd_ctf_text *rest, const char *tokens)
{
	return skip_tokens(rest, span_of(tokens));
}

bool nd_tsdl_equal(struct nd_ctf_text first, struct nd_ctf_text second)
{
	struct nd_ctf_text more;

	return skip_tokens(&first, second) && !nd_tsdl_next_token(&first, &more);
}

bool nd_tsdl_is(struct nd_ctf_text text, const char *tokens)
{
	return nd_tsdl_equal(text, span_of(tokens));
}

struct nd_ctf_text nd_tsdl_next_body(struct nd_ctf_text *rest)
{
	struct nd_ctf_text body = {0};

	if (nd_tsdl_skip(rest, "{"))
		take_until(rest, '}', &body);
	return body;
}

struct nd_ctf_text nd_tsdl_next_block(struct nd_ctf_text *rest, const char *keyword)
{
	for (struct nd_ctf_text statement; nd_tsdl_next_statement(rest, &statement);)
		if (nd_tsdl_skip(&statement, keyword))
			return nd_tsdl_next_body(&statement);
	return (struct nd_ctf_text){0};
}

struct nd_ctf_text nd_tsdl_value(struct nd_ctf_text body, const char *key)
{
	for (struct nd_ctf_text statement; nd_tsdl_next_statement(&body, &statement);)
		if (nd_tsdl_skip(&statement, key) &&
		    (nd_tsdl_skip(&statement, "=") || nd_tsdl_skip(&statement, ":=")))
			return statement;
	return (struct nd_ctf_text){0};
}

void nd_tsdl_string(struct nd_ctf_text value, char *out, size_t size)
{
	struct nd_ctf_text token = {0};
	size_t length = 0;

	if (nd_tsdl_next_token(&value, &token))
		for (const char *at = token.at + (*token.at == '"');
		     at < token.end && *at != '"' && length + 1 < size; at++) {
			bool escaped = *at == '\\' && at + 1 < token.end;

			at += escaped;
			out[length++] = (char)(escaped && *at == 'n' ? '\n' : *at);
		}
	out[length] = '\0';
}

uint64_t nd_tsdl_number(struct nd_ctf_text value)
{
	char digits[32];

	nd_tsdl_string(value, digits, sizeof(digits));
	return strtoull(digits, NULL, 0);
}

size_t nd_tsdl_whole_length(struct nd_ctf_text text)
{
	struct nd_ctf_text rest = text, statement;

	if (!nd_tsdl_next_statement(&rest, &statement))
		return 0;
	while (nd_tsdl_next_statement(&rest, &statement))
		continue;
	skip_spacing(&rest);
	return (size_t)(rest.at - text.at);
}
