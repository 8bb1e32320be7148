#include "libformat/xml_writer.h"

#include "libutil/text.h"

/* This always reports success, or libxml2 would print an error. The caller checks the stream. */
static int write_bytes(void *out, const char *bytes, int size)
{
	fwrite(bytes, 1, (size_t)size, out);
	return size;
}

xmlTextWriter *op_xml_begin_bare(FILE *out)
{
	xmlTextWriter *xml =
		xmlNewTextWriter(xmlOutputBufferCreateIO(write_bytes, NULL, out, NULL));

	if (!xml)
		abort();
	xmlTextWriterSetIndent(xml, 1);
	xmlTextWriterSetIndentString(xml, BAD_CAST "");
	return xml;
}

xmlTextWriter *op_xml_begin(FILE *out)
{
	xmlTextWriter *xml = op_xml_begin_bare(out);

	xmlTextWriterStartDocument(xml, NULL, "UTF-8", NULL);
	return xml;
}

void op_xml_finish(xmlTextWriter *xml)
{
	xmlTextWriterEndDocument(xml);
	xmlFreeTextWriter(xml);
}

void op_xml_open(xmlTextWriter *xml, const char *element)
{
	xmlTextWriterStartElement(xml, BAD_CAST element);
}

void op_xml_close(xmlTextWriter *xml)
{
	xmlTextWriterEndElement(xml);
}

void op_xml_text(xmlTextWriter *xml, const char *attribute, const char *value)
{
	OP_AUTO_FREE char *text = op_printable(value);

	xmlTextWriterWriteAttribute(xml, BAD_CAST attribute, BAD_CAST text);
}

void op_xml_number(xmlTextWriter *xml, const char *attribute, uint64_t value)
{
	char text[24];

	snprintf(text, sizeof text, "%" PRIu64, value);
	xmlTextWriterWriteAttribute(xml, BAD_CAST attribute, BAD_CAST text);
}
