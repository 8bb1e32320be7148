/* A profile's caveats, for the XML of opreport and opannotate. */
#pragma once

#include "libformat/xml_writer.h"
#include "libpp/model/profile.h"

/* Writes XML comments that say which events were substituted, and what was lost or left unnamed. */
void op_xml_caveats(xmlTextWriter *xml, struct op_profile *profile);
