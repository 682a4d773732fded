/* SPDX-License-Identifier: GPL-2.0-only */
/* numadrain report: what a trace lost, and the sizes that would have been enough. */
#include "consumerd/tools/report/report.h"
#include "common/cleanup.h"
#include "consumerd/cli/commands.h"
#include "consumerd/tools/report/output.h"
#include "consumerd/tools/trace/survey/model.h"

#include <errno.h>
#include <getopt.h>

#define MAX_SUBBUF_COUNT (1 << 20)

static const char help[] =
	"Usage: numadrain report DIR [--json] [--html FILE] [--num-subbuf COUNT]\n\n"
	"Tells what the traces under DIR lost, where, when and why, and the ring and reserve sizes\n"
	"that would have been enough. DIR can also be a trace.dat file.\n\n"
	"      --json              print the report as JSON\n"
	"      --html FILE         also write a page with each CPU's rate, fill and gaps\n"
	"      --num-subbuf COUNT  the sub-buffers that each ring had, if the trace does not say\n"
	"  -h, --help              print this text\n\n"
	"Exit status: 0 if everything could be read, whatever was lost; 1 if not.\n";

struct options {
	const char *folder, *html;
	uint64_t subbuf_count;
	bool json;
};

static int parse_count(void *result, const char *text, struct nd_error *err)
{
	uint64_t *count = result;
	char *rest;

	*count = strtoull(text, &rest, 10);
	if (*rest || *count < 2 || *count > MAX_SUBBUF_COUNT || !powerof2(*count))
		return nd_reject(err, -EINVAL,
				 "--num-subbuf takes a power of two from 2 to %d, not '%s'",
				 MAX_SUBBUF_COUNT, text);
	return 0;
}

static int write_page(const struct nd_report *report, const char *path, struct nd_error *err)
{
	FILE *page = fopen(path, "we");

	if (!page)
		return nd_fail(err, -errno, "creating %s", path);
	nd_report_write_html(report, page);

	bool failed = ferror(page);
	if (fclose(page) != 0)
		return nd_fail(err, -errno, "writing %s", path);
	return failed ? nd_fail(err, -EIO, "writing %s", path) : 0;
}

static int run(const struct options *options, struct nd_error *err)
{
	ND_CLEANUP(nd_report_deinit) struct nd_report report;

	if (nd_report_init(&report, options->folder, options->subbuf_count, err) < 0)
		return err->code;
	if (options->json)
		nd_report_write_json(&report, stdout);
	else
		nd_report_write_text(&report, stdout);
	if (options->html && write_page(&report, options->html, err) < 0)
		return err->code;
	if (report.incomplete)
		return nd_reject(err, -EBADMSG, "not all of %s could be read, so more may be lost",
				 report.path);
	return 0;
}

int nd_command_report(int argc, char **argv)
{
	struct options options = {0};
	struct nd_error err;
	const struct nd_option known[] = {
		{"json", .flag = &options.json},
		{"html", .text = &options.html},
		{"num-subbuf", .take = parse_count, .context = &options.subbuf_count},
		{0},
	};
	int status = nd_usage_parse(known, help, NULL, argc, argv);

	if (status != ND_GO_ON)
		return status;
	if (argc - optind != 1) {
		nd_reject(&err, -EINVAL, "report takes one folder or file");
		return nd_usage_fail("report", &err);
	}
	options.folder = argv[optind];
	if (run(&options, &err) < 0)
		return nd_exit_with(ND_EXIT_FAILED, &err);
	return ND_EXIT_DONE;
}
