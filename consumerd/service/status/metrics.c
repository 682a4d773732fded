/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/status/metrics.h"

#include "common/cleanup.h"
#include "common/log.h"
#include "consumerd/service/control/control_server.h"
#include "consumerd/service/status/formats.h"

#include <errno.h>
#include <microhttpd.h>
#include <string.h>

enum {
	MAX_CONNECTIONS = 16,
	IDLE_SECONDS = 10,
};

/* Takes `response`, which may be NULL. */
static enum MHD_Result reply(struct MHD_Connection *connection, unsigned code,
			     struct MHD_Response *response, const char *type)
{
	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
	MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");

	enum MHD_Result result = MHD_queue_response(connection, code, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned code, const char *why)
{
	return reply(
		connection, code,
		MHD_create_response_from_buffer(strlen(why), (void *)why, MHD_RESPMEM_PERSISTENT),
		"text/plain");
}

static enum MHD_Result scrape(struct MHD_Connection *connection,
			      const struct nd_control_server *server)
{
	ND_CLEANUP(nd_status_deinit) struct nd_status status = {0};
	ND_CLEANUP(nd_freep) char *text = NULL;
	struct nd_error err;

	if (nd_control_server_take_status(server, &status, &err) < 0 ||
	    nd_metrics_text(&status, &text, &err) < 0) {
		nd_log_warning_once("serving metrics: %s", err.text);
		return refuse(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "See numadrain's log.\n");
	}
	return reply(connection, MHD_HTTP_OK,
		     MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_COPY),
		     "text/plain; version=0.0.4; charset=utf-8");
}

/* Answering as soon as the headers are in makes the library close the connection afterwards, so
 * no scraper holds one of the few between scrapes. */
static enum MHD_Result answer(void *server, struct MHD_Connection *connection, const char *url,
			      const char *method, const char *version, const char *body,
			      size_t *body_size, void **request)
{
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET /metrics.\n");
	if (strcmp(url, "/metrics") != 0)
		return refuse(connection, MHD_HTTP_NOT_FOUND, "Use GET /metrics.\n");
	return scrape(connection, server);
}

/* The library can do this too, but does not say why it failed. Early in boot no interface has the
 * address yet, hence IP_FREEBIND. */
static int listen_on(const union nd_listen_address *address, struct nd_error *err)
{
	const struct nd_address_text name = nd_listen_address_format(address);
	ND_CLEANUP(nd_closep)
	int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
	    setsockopt(fd, SOL_IP, IP_FREEBIND, &(int){1}, sizeof(int)) < 0 ||
	    bind(fd, &address->any, sizeof(*address)) < 0 || listen(fd, SOMAXCONN) < 0)
		return nd_fail(err, -errno, "listening for metrics on %s", name.text);
	return nd_take_fd(&fd);
}

int nd_metrics_start(struct MHD_Daemon **metrics, struct nd_control_server *server,
		     const union nd_listen_address *address, struct nd_error *err)
{
	int fd = listen_on(address, err);

	if (fd < 0)
		return fd;

	/* The socket is the library's from here on. Its numbers may be too high for select(). */
	*metrics = MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
				    answer, server, MHD_OPTION_LISTEN_SOCKET, fd,
				    MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
				    MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
	if (!*metrics)
		return nd_reject(err, -EIO, "libmicrohttpd could not start the metrics server");
	return 0;
}

void nd_metrics_stop(struct MHD_Daemon *metrics)
{
	if (metrics)
		MHD_stop_daemon(metrics);
}
