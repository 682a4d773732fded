/* SPDX-License-Identifier: GPL-2.0-only */
/* The syntax of TSDL, the language of CTF 1.8 metadata, as far as needed to find declarations and
 * their attributes. Any bytes are safe to give. */
#pragma once

#include "consumerd/formats/ctf/syntax.h"

/* These take something off the front of `rest`, and return false if it has no more of them. A
 * statement runs to the next semicolon outside braces, which it does not include. */
bool nd_tsdl_next_token(struct nd_ctf_text *rest, struct nd_ctf_text *token);
bool nd_tsdl_next_statement(struct nd_ctf_text *rest, struct nd_ctf_text *statement);

/* Takes these tokens off the front of `rest`, if it begins with them. */
bool nd_tsdl_skip(struct nd_ctf_text *rest, const char *tokens);

/* Spacing and comments do not count. */
bool nd_tsdl_equal(struct nd_ctf_text first, struct nd_ctf_text second);
bool nd_tsdl_is(struct nd_ctf_text text, const char *tokens);

/* What is between the braces with which `rest` begins. Takes them off. */
struct nd_ctf_text nd_tsdl_next_body(struct nd_ctf_text *rest);

/* The body of the next `KEYWORD { ... };`. Takes off all up to its end. */
struct nd_ctf_text nd_tsdl_next_block(struct nd_ctf_text *rest, const char *keyword);

/* What follows `KEY =` or `KEY :=` in a body. */
struct nd_ctf_text nd_tsdl_value(struct nd_ctf_text body, const char *key);

/* 0 if it is not a number. A negative one wraps. */
uint64_t nd_tsdl_number(struct nd_ctf_text value);

/* A quoted string without its escapes, or a bare word, cut to fit. */
void nd_tsdl_string(struct nd_ctf_text value, char *out, size_t size);

/* The length of the text without a last declaration or comment that is cut short. */
size_t nd_tsdl_whole_length(struct nd_ctf_text text);
