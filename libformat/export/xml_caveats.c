#include "libformat/export/xml_caveats.h"

#include "libpp/views/caveats.h"

static void put_comment(void *xml, const char *note)
{
	OP_AUTO_FREE char *printable = op_printable(note);
	OP_AUTO_FREE struct op_buffer text = { 0 };

	op_put(&text, " ", 1);
	/* An XML comment may not contain two hyphens in a row. */
	for (const char *at = printable; *at; at++)
		op_put(&text, *at == '-' && at[1] == '-' ? "- " : at,
		       *at == '-' && at[1] == '-' ? 2 : 1);
	op_put(&text, " ", 1);
	xmlTextWriterWriteComment(xml, BAD_CAST op_buffer_text(&text));
}

void op_xml_caveats(xmlTextWriter *xml, struct op_profile *profile)
{
	struct op_notes comments = { put_comment, xml };

	op_profile_explain_basis(profile, &comments);
	op_profile_explain(profile, &comments);
}
