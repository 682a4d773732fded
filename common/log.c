/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/log.h"

#include "common/log_queue.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

enum {
	MESSAGE_MAX = 2048
};

static atomic_int threshold = LOG_INFO;
static atomic_bool to_syslog;
static struct nd_log_queue queue = ND_LOG_QUEUE_INIT;

void nd_log_set_level(int level)
{
	threshold = level;
}

void nd_log_use_syslog(void)
{
	openlog("numadrain", LOG_PID, LOG_DAEMON);
	to_syslog = true;
}

static void escape_controls(char *out, const char *in)
{
	for (; *in; in++) {
		if (iscntrl((unsigned char)*in))
			out += sprintf(out, "\\x%02x", (unsigned char)*in);
		else
			*out++ = *in;
	}
	*out = '\0';
}

/* Not through stdio, or `exit` would try to flush a line that is stuck. */
static void write_to_stderr(const char *label, const char *message)
{
	char line[MESSAGE_MAX * 4 + 32];
	size_t left = (size_t)snprintf(line, sizeof(line), "numadrain: %s%s\n", label, message);

	for (const char *next = line; left > 0;) {
		ssize_t written = TEMP_FAILURE_RETRY(write(STDERR_FILENO, next, left));

		if (written <= 0)
			return;
		next += written;
		left -= (size_t)written;
	}
}

static void write_line(int level, const char *text)
{
	const char *label = level <= LOG_ERR ? "error: " : level == LOG_WARNING ? "warning: " : "";
	char message[MESSAGE_MAX * 4];

	escape_controls(message, text);
	if (to_syslog)
		syslog(level, "%s%s", label, message);
	else
		write_to_stderr(label, message);
}

int nd_log_start_writer(struct nd_error *err)
{
	return nd_log_queue_start(&queue, write_line, err);
}

void nd_log_stop_writer(void)
{
	nd_log_queue_stop(&queue);
}

void nd_log_flush(void)
{
	nd_log_queue_flush(&queue);
}

void nd_log(int level, const char *format, ...)
{
	char text[MESSAGE_MAX];
	va_list args;

	if (level > threshold)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (!nd_log_queue_add(&queue, level, text))
		write_line(level, text);
}
