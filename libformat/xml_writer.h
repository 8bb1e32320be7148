/* Internal to libformat: libxml2's writer, for names that may hold any bytes. */
#pragma once

#include "libpp/model/profile.h"

#include <libxml/xmlwriter.h>
#include <stdio.h>

xmlTextWriter *op_xml_begin(FILE *out);
xmlTextWriter *op_xml_begin_bare(FILE *out); /* With no declaration. */
void op_xml_finish(xmlTextWriter *xml);	     /* Closes what is open, and frees the writer. */
void op_xml_open(xmlTextWriter *xml, const char *element);
void op_xml_close(xmlTextWriter *xml);
void op_xml_text(xmlTextWriter *xml, const char *attribute, const char *value);
void op_xml_number(xmlTextWriter *xml, const char *attribute, uint64_t value);
/* As comments: which events were stood in for, and what was lost or left unnamed. */
void op_xml_caveats(xmlTextWriter *xml, struct op_profile *profile);
