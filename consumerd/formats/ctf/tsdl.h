/* SPDX-License-Identifier: GPL-2.0-only */
/* The syntax of TSDL, the language of CTF 1.8 metadata, as far as needed to find declarations and
 * their attributes. Any bytes are safe to give. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A stretch of somebody else's text. `at` is NULL for one that was not found. */
struct nd_tsdl {
	const char *at, *end;
};

/* These take something off the front of `rest`, and return false if it has no more of them. A
 * statement runs to the next semicolon outside braces, which it does not include. */
bool nd_tsdl_next_token(struct nd_tsdl *rest, struct nd_tsdl *token);
bool nd_tsdl_next_statement(struct nd_tsdl *rest, struct nd_tsdl *statement);

/* Takes these tokens off the front of `rest`, if it begins with them. */
bool nd_tsdl_skip(struct nd_tsdl *rest, const char *tokens);

/* Spacing and comments do not count. */
bool nd_tsdl_equal(struct nd_tsdl first, struct nd_tsdl second);
bool nd_tsdl_is(struct nd_tsdl text, const char *tokens);

/* What is between the braces with which `rest` begins. Takes them off. */
struct nd_tsdl nd_tsdl_next_body(struct nd_tsdl *rest);

/* The body of the next `KEYWORD { ... };`. Takes off all up to its end. */
struct nd_tsdl nd_tsdl_next_block(struct nd_tsdl *rest, const char *keyword);

/* What follows `KEY =` or `KEY :=` in a body. */
struct nd_tsdl nd_tsdl_value(struct nd_tsdl body, const char *key);

/* 0 if it is not a number. A negative one wraps. */
uint64_t nd_tsdl_number(struct nd_tsdl value);

/* A quoted string without its escapes, or a bare word, cut to fit. */
void nd_tsdl_string(struct nd_tsdl value, char *out, size_t size);

/* The length of the text without a last declaration or comment that is cut short. */
size_t nd_tsdl_whole_length(struct nd_tsdl text);
