/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/ftrace/addresses.h"

#include <string.h>

/* From " T name\t[module]". Absolute symbols are not places in the kernel. */
static const char *cut_symbol(char *rest)
{
	if (strlen(rest) <= strlen(" T ") || rest[1] == 'A' || rest[1] == 'a')
		return NULL;
	rest += strlen(" T ");
	rest[strcspn(rest, "\t")] = '\0';
	return rest;
}

/* From ` : "text"`. */
static const char *cut_string(char *rest)
{
	char *opening = strchr(rest, '"'), *closing = strrchr(rest, '"');

	if (opening == closing)
		return NULL;
	*closing = '\0';
	return opening + 1;
}

static int by_value(const void *first, const void *second)
{
	const struct nd_address *a = first, *b = second;

	return ND_COMPARE(a->value, b->value) ?: ND_COMPARE(a->name, b->name);
}

static void parse(struct nd_addresses *addresses)
{
	for (char *unread = addresses->text, *line, *rest; (line = strsep(&unread, "\n"));) {
		uint64_t value = strtoull(line, &rest, 16);
		const char *name = addresses->of_code ? cut_symbol(rest) : cut_string(rest);

		/* A kernel that hides its addresses gives zeros. */
		if (name && value != 0)
			*nd_list_add(&addresses->sorted) = (struct nd_address){value, name};
	}
	nd_list_sort(&addresses->sorted, by_value);
	addresses->parsed = true;
}

const struct nd_address *nd_addresses_find_entry(struct nd_addresses *addresses, uint64_t value)
{
	if (!addresses->parsed)
		parse(addresses);

	size_t above = 0, count = addresses->sorted.count;
	for (size_t end = count; above < end;) {
		size_t middle = above + (end - above) / 2;

		if (addresses->sorted.items[middle].value <= value)
			above = middle + 1;
		else
			end = middle;
	}
	if (above == 0)
		return NULL;

	const struct nd_address *below = &addresses->sorted.items[above - 1];
	return below->value == value || (addresses->of_code && above < count) ? below : NULL;
}

const char *nd_addresses_find(struct nd_addresses *addresses, uint64_t value)
{
	const struct nd_address *entry = nd_addresses_find_entry(addresses, value);

	return entry ? entry->name : NULL;
}

void nd_addresses_deinit(struct nd_addresses *addresses)
{
	free(addresses->text);
	free(addresses->sorted.items);
}
