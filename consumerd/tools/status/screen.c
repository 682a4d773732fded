/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/status/screen.h"

#include "common/clock.h"
#include "common/macros.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>
#include <unistr.h>
#include <uniwidth.h>

#define INDENT "      "

static struct termios usual, singly;
static bool takes_keys;

static void give_keys_back(void)
{
	tcsetattr(STDIN_FILENO, TCSANOW, &usual);
}

static void end_by(int number)
{
	give_keys_back();
	raise(number);
}

static void take_keys(void)
{
	static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
	struct sigaction action = {.sa_handler = end_by, .sa_flags = SA_RESETHAND}, old;

	takes_keys = tcgetpgrp(STDIN_FILENO) == getpgrp() && tcgetattr(STDIN_FILENO, &usual) == 0;
	if (!takes_keys)
		return;
	atexit(give_keys_back);
	for (size_t i = 0; i < ND_ARRAY_SIZE(endings); i++)
		if (sigaction(endings[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
			sigaction(endings[i], &action, NULL);
	singly = usual;
	singly.c_lflag &= ~(ICANON | ECHO);
	singly.c_cc[VMIN] = 1;
}

bool nd_screen_open(void)
{
	if (!isatty(STDOUT_FILENO) || strcmp(getenv("TERM") ?: "dumb", "dumb") == 0)
		return false;
	take_keys();
	return true;
}

/* How much of the line fits: up to a table's last column if it can, or else to a blank. */
static int fitting_part(const char *line, int width)
{
	const char *at = line, *word = NULL, *column = NULL;

	for (ucs4_t character; *at != '\n';) {
		const int size = u8_strmbtouc(&character, (const uint8_t *)at);

		if (*at == ' ' && at > line && at[-1] != ' ')
			*(at[1] == ' ' ? &column : &word) = at;
		width -= MAX(uc_width(character, "UTF-8"), 0);
		if (width < 0 && at > line)
			return (int)((column ?: word ?: at) - line);
		at += MAX(size, 1);
	}
	return (int)(at - line);
}

void nd_screen_draw(const char *text)
{
	static const char home[] = "\033[H", clear_line[] = "\033[2K", clear_below[] = "\033[J";
	struct winsize screen = {0};
	const char *indent = "";

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen);
	fputs(home, stdout);
	for (unsigned row = 1; *text && row != screen.ws_row; row++) {
		const int length =
			fitting_part(text, (screen.ws_col ?: INT_MAX) - (int)strlen(indent));

		printf("%s%s%.*s\n", clear_line, indent, length, text);
		text += length + strspn(text + length, " ");
		indent = *text == '\n' ? "" : INDENT;
		text += *text == '\n';
	}
	fputs(clear_below, stdout);
}

bool nd_screen_wait(uint64_t nanoseconds)
{
	struct pollfd keys = {
		.fd = takes_keys && tcgetpgrp(STDIN_FILENO) == getpgrp() ? STDIN_FILENO : -1,
		.events = POLLIN};

	/* Each time, as a shell undoes it at Ctrl-Z. */
	tcsetattr(keys.fd, TCSANOW, &singly);
	for (uint64_t now, end = nd_now() + nanoseconds; (now = nd_now()) < end;) {
		const struct timespec timeout = nd_timespec(end - now);
		char key = 0;

		if (ppoll(&keys, 1, &timeout, NULL) > 0 && read(keys.fd, &key, 1) <= 0)
			keys.fd = -1;
		if (key == 'q' || key == 'Q')
			return false;
	}
	return true;
}
