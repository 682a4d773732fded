/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/survey/place.h"

#include "common/directory.h"
#include "common/list.h"

#include <regex.h>
#include <string.h>

enum pattern {
	USUAL,
	ARCHIVE,
	SNAPSHOT,
	PATTERN_COUNT
};

/* The length of the end of `path` that matches, or 0. */
static size_t match(enum pattern which, const char *path)
{
	static const char *const patterns[PATTERN_COUNT] = {
		[USUAL] = "/(ust/uid/[0-9]+/[0-9]+-bit|ust/pid/[^/]+|kernel)$",
		[ARCHIVE] = "/archives/[0-9]{8}T[^/]+-[0-9]+$",
		[SNAPSHOT] = "-[0-9]{8}-[0-9]{6}-[0-9]+$",
	};
	static regex_t compiled[PATTERN_COUNT];
	static bool ready[PATTERN_COUNT];
	regmatch_t found;

	if (!ready[which] && regcomp(&compiled[which], patterns[which], REG_EXTENDED) != 0)
		nd_allocated(NULL);
	ready[which] = true;
	return regexec(&compiled[which], path, 1, &found, 0) == 0 ? found.rm_eo - found.rm_so : 0;
}

struct nd_place nd_place_of(int folder)
{
	struct nd_path_text path = nd_directory_path(folder);
	size_t usual_length = match(USUAL, path.text);

	path.text[strlen(path.text) - usual_length] = '\0';

	struct nd_place place = {usual_length, match(ARCHIVE, path.text),
				 match(SNAPSHOT, path.text), 0};
	if (place.archived)
		place.chunk = strtoull(strrchr(path.text, '-') + 1, NULL, 10);
	return place;
}
