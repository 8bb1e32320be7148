/*
 * Wraps libxml2's streaming writer, so that attribute values may hold any bytes. A write error
 * shows only in the stream's error flag.
 */
#pragma once

#include <libxml/xmlwriter.h>
#include <stdint.h>
#include <stdio.h>

/* Starts a document with an XML declaration. The caller ends it with `op_xml_finish`. */
xmlTextWriter *op_xml_begin(FILE *out);
/* Starts a document without a declaration. */
xmlTextWriter *op_xml_begin_bare(FILE *out);
/* Closes the open elements and frees the writer. The stream stays open. */
void op_xml_finish(xmlTextWriter *xml);

void op_xml_open(xmlTextWriter *xml, const char *element);
void op_xml_close(xmlTextWriter *xml); /* Closes the innermost open element. */
/* These two add an attribute to the element that was just opened. */
void op_xml_text(xmlTextWriter *xml, const char *attribute, const char *value);
void op_xml_number(xmlTextWriter *xml, const char *attribute, uint64_t value);
