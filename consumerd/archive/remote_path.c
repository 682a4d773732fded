/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/archive/upload.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistr.h>

/* rclone spells awkward characters in listings with control pictures, full-width punctuation and a
 * quotation mark. Below an S3 folder with any of those in its name, it finds nothing. */
static bool needs_escape(ucs4_t c)
{
	return c < ' ' || c == 0x7f || c == '%' || c == 0x201b || (c >= 0x2400 && c <= 0x2421) ||
	       (c >= 0xff01 && c <= 0xff5e);
}

char *nd_remote_path(const char *to, const char *name)
{
	char *path = malloc(strlen(to) + 3 * strlen(name) + 2);
	const uint8_t *rest = (const uint8_t *)name;

	if (!path)
		return NULL;

	char *end = stpcpy(path, to);
	if (end[-1] != ':' && end[-1] != '/')
		*end++ = '/';
	while (*rest) {
		ucs4_t character;
		int size = u8_strmbtouc(&character, rest);

		if (size < 0 || needs_escape(character)) {
			end += sprintf(end, "%%%02X", *rest++); /* its continuation bytes follow */
		} else {
			end = mempcpy(end, rest, (size_t)size);
			rest += size;
		}
	}
	*end = '\0';
	return path;
}
