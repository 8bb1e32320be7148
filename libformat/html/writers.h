/* The writers whose output a browser shows. doc/pictures.md describes the pages. */
#pragma once

#include "libformat/report.h"

/*
 * These write the interactive page and the static flame graph. They need a profile that was loaded
 * with OP_DEPTH_STACKS, and they show a comparison if `report->older` is set.
 */
op_report_writer op_write_html, op_write_svg;
