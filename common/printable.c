/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unictype.h>
#include <unistr.h>

char *nd_printable(const char *text)
{
	char *copy = malloc(strlen(text) * strlen("\\xNN") + 1), *end = copy;

	if (!copy)
		return NULL;
	while (*text) {
		ucs4_t character;
		int length = u8_strmbtouc(&character, (const uint8_t *)text);

		if (length < 0 || uc_is_cntrl(character)) {
			end += sprintf(end, "\\x%02x", (unsigned char)*text++);
		} else {
			end = mempcpy(end, text, (size_t)length);
			text += length;
		}
	}
	*end = '\0';
	return copy;
}
