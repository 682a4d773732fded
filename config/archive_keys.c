/* SPDX-License-Identifier: GPL-2.0-only */
#include "config/keys.h"

#include "common/clock.h"

#include <errno.h>

#define DEFAULT_SHUTDOWN_WAIT (10 * ND_SECOND)

/* To rclone a bare word is a local folder, but it is more likely a remote that lacks its colon. */
static int read_destination(const struct nd_value *value, void *field, struct nd_error *err)
{
	const char *text = nd_value_text(value, err);

	if (!text)
		return err->code;

	const char *mark = text + strcspn(text, ":/");
	if (*mark == '/' && strchr("/.~", *text))
		return nd_value_read_path(value, field, err);
	if (*mark != ':' || strcmp(text, ":") == 0)
		return nd_value_reject(
			value, err,
			"'%.60s' is neither REMOTE:PATH nor a folder that starts with / or ./",
			text);
	if (strncmp(mark, "://", 3) == 0 && !memchr(text, ',', (size_t)(mark - text)))
		return nd_value_reject(
			value, err,
			"'%.60s' is a URL; expected REMOTE:PATH, with a remote from `rclone config`",
			text);
	return nd_value_copy_path(value, field, text, err);
}

static int read_boolean(const struct nd_value *value, void *field, struct nd_error *err)
{
	static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
	int choice = nd_value_choice(value, words, ND_ARRAY_SIZE(words), err);

	if (choice < 0)
		return choice;
	*(bool *)field = choice % 2;
	return 0;
}

int nd_read_archive(const struct nd_value *value, void *field, struct nd_error *err)
{
	static const struct nd_key keys[] = {
		{"to", read_destination, offsetof(struct nd_archive_settings, to)},
		{"keep_local", read_boolean, offsetof(struct nd_archive_settings, keep_local)},
		{"rclone_config", nd_value_read_path,
		 offsetof(struct nd_archive_settings, rclone_config)},
		{"queue", nd_value_read_path, offsetof(struct nd_archive_settings, queue)},
		{"shutdown_wait", nd_read_duration,
		 offsetof(struct nd_archive_settings, shutdown_wait)},
		{0},
	};
	struct nd_archive_settings *archive = field;
	bool is_short = value->node->type == YAML_SCALAR_NODE, wanted;

	if (is_short && read_boolean(value, &wanted, err) == 0 && !wanted)
		return 0;
	archive->origin = value->origin;
	archive->keep_local = true;
	archive->shutdown_wait = DEFAULT_SHUTDOWN_WAIT;
	if ((is_short ? read_destination(value, archive->to, err)
		      : nd_value_read_keys(value, keys, archive, err)) < 0)
		return err->code;
	if (!*archive->to)
		return nd_value_reject(value, err, "'to' is missing: it names the rclone remote");
	if (!*archive->queue &&
	    !nd_default_state_path(archive->queue, "/var/lib/numadrain/archive", "archive"))
		return nd_value_reject(value, err, "HOME is not set, so 'queue' must be");
	return 0;
}

int nd_check_archive(const struct nd_config *config, struct nd_error *err)
{
	const struct nd_service_settings *service = &config->service;

	if (!*service->archive.to || service->relay.collector_count == 0 ||
	    *service->collect.output)
		return 0;
	nd_reject(err, -EINVAL,
		  "with 'relay' no trace is written here; set 'archive' on the collector");
	return nd_config_blame(config, &service->archive.origin, err);
}
