/* SPDX-License-Identifier: GPL-2.0-only */
/* await-condition high|low|consumed BYTES SESSION CHANNEL: prints "ready", then exits once the
 * session daemon says that the condition holds. The lttng command cannot make these triggers. */
#include <err.h>
#include <lttng/lttng.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct lttng_condition *consumed_size(uint64_t bytes, const char *session)
{
	struct lttng_condition *condition = lttng_condition_session_consumed_size_create();

	lttng_condition_session_consumed_size_set_threshold(condition, bytes);
	lttng_condition_session_consumed_size_set_session_name(condition, session);
	return condition;
}

static struct lttng_condition *buffer_usage(const char *level, uint64_t bytes, const char *session,
					    const char *channel)
{
	struct lttng_condition *condition = strcmp(level, "high") == 0
						    ? lttng_condition_buffer_usage_high_create()
						    : lttng_condition_buffer_usage_low_create();

	lttng_condition_buffer_usage_set_threshold(condition, bytes);
	lttng_condition_buffer_usage_set_session_name(condition, session);
	lttng_condition_buffer_usage_set_channel_name(condition, channel);
	lttng_condition_buffer_usage_set_domain_type(condition, LTTNG_DOMAIN_UST);
	return condition;
}

static void await(struct lttng_condition *condition)
{
	struct lttng_trigger *trigger =
		lttng_trigger_create(condition, lttng_action_notify_create());
	struct lttng_notification_channel *channel =
		lttng_notification_channel_create(lttng_session_daemon_notification_endpoint);
	struct lttng_notification *notification;

	if (lttng_notification_channel_subscribe(channel, condition) !=
	    LTTNG_NOTIFICATION_CHANNEL_STATUS_OK)
		errx(1, "cannot subscribe");
	if (lttng_register_trigger_with_automatic_name(trigger) != LTTNG_OK)
		errx(1, "cannot register the trigger");
	puts("ready");
	fflush(stdout);
	if (lttng_notification_channel_get_next_notification(channel, &notification) !=
	    LTTNG_NOTIFICATION_CHANNEL_STATUS_OK)
		errx(1, "no notification came");
	lttng_unregister_trigger(trigger);
}

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: await-condition high|low|consumed BYTES SESSION CHANNEL");

	uint64_t bytes = strtoull(argv[2], NULL, 10);

	if (strcmp(argv[1], "consumed") == 0)
		await(consumed_size(bytes, argv[3]));
	else
		await(buffer_usage(argv[1], bytes, argv[3], argv[4]));
	return 0;
}
