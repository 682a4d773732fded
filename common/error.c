/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_cause(struct nd_error *err, const char *cause)
{
	size_t used = strlen(err->text);

	snprintf(err->text + used, sizeof(err->text) - used, ": %s", cause);
}

int nd_fail(struct nd_error *err, int code, const char *format, ...)
{
	char buffer[128];
	va_list args;

	va_start(args, format);
	vsnprintf(err->text, sizeof(err->text) - sizeof(buffer), format, args);
	va_end(args);
	append_cause(err, strerror_r(-code, buffer, sizeof(buffer)));
	err->code = code;
	return code;
}

int nd_reject(struct nd_error *err, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(err->text, sizeof(err->text), format, args);
	va_end(args);
	err->code = code;
	return code;
}

int nd_wrap(struct nd_error *err, const char *format, ...)
{
	struct nd_error cause = *err;
	va_list args;

	/* A long context is cut short, so that the cause still has room. */
	va_start(args, format);
	vsnprintf(err->text, sizeof(err->text) / 2, format, args);
	va_end(args);
	append_cause(err, cause.text);
	return err->code;
}
