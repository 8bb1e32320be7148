#include "libdb/format/labels.h"

/* How a label's member is to be read. */
enum value {
	NUMBER,		  /* 0 means none. */
	NUMBER_OR_MERGED, /* OP_MERGED means none. One is added when it is stored. */
	FLAG,
	IMAGE,		/* This value and those after it refer to a table's entry. */
	IMAGE_PLUS_ONE, /* 0 means none. */
	TEXT,
	TEXT_PLUS_ONE,
	PROCESS_PLUS_ONE,
};

struct label {
	enum value value;
	size_t offset, size; /* The position and size of its member of struct op_context. */
};

#define LABEL(member, value)                                                                       \
	{                                                                                          \
		value, offsetof(struct op_context, member), sizeof((struct op_context *)0)->member \
	}

/* A label's position in this table is its stored tag, so new ones go at the end. */
static const struct label labels[] = {
	LABEL(application, IMAGE),
	LABEL(cgroup, TEXT),
	LABEL(cpu, NUMBER_OR_MERGED),
	LABEL(tgid, NUMBER_OR_MERGED),
	LABEL(tid, NUMBER_OR_MERGED),
	LABEL(reason, NUMBER),
	LABEL(cut, NUMBER),
	LABEL(data_image, IMAGE_PLUS_ONE),
	LABEL(data_offset, NUMBER),
	LABEL(access.latency, NUMBER),
	LABEL(access.level, NUMBER),
	LABEL(access.is_miss, FLAG),
	LABEL(access.is_anonymous, FLAG),
	LABEL(fold, NUMBER),
	LABEL(process, PROCESS_PLUS_ONE),
	LABEL(is_given_back, FLAG),
	LABEL(file, TEXT_PLUS_ONE),
	LABEL(waker, TEXT_PLUS_ONE),
};

_Static_assert(sizeof(struct op_context) % 8 == 0, "interning hashes a context word by word");

/* get and set rely on a little-endian CPU, as the rest of the store does. */
static uint64_t get(const struct op_context *context, const struct label *label)
{
	uint64_t value = 0;

	memcpy(&value, (const char *)context + label->offset, label->size);
	return value;
}

static void set(struct op_context *context, const struct label *label, uint64_t value)
{
	memcpy((char *)context + label->offset, &value, label->size);
}

void op_put_context(struct op_buffer *out, const struct op_context *context)
{
	op_put_varint(out, context->event);
	for (size_t tag = 0; tag < OP_LEN(labels); tag++) {
		uint64_t value = get(context, &labels[tag]);

		if (labels[tag].value == NUMBER_OR_MERGED)
			value = (uint32_t)(value + 1);
		if (!value)
			continue;
		op_put_varint(out, tag);
		op_put_varint(out, value);
	}
}

bool op_take_context(struct op_cursor in, struct op_context *context, bool *has_unknown)
{
	*context = (struct op_context){ .event = (uint32_t)op_take_varint(&in) };
	for (size_t tag = 0; tag < OP_LEN(labels); tag++)
		if (labels[tag].value == NUMBER_OR_MERGED)
			set(context, &labels[tag], OP_MERGED);
	while (in.left) {
		uint64_t tag = op_take_varint(&in), value = op_take_varint(&in);

		if (tag >= OP_LEN(labels))
			*has_unknown = true;
		else if (labels[tag].value == FLAG)
			set(context, &labels[tag], value != 0);
		else
			set(context, &labels[tag], value - (labels[tag].value == NUMBER_OR_MERGED));
	}
	return !in.overrun;
}

static bool is_plus_one(const struct label *label)
{
	return label->value == IMAGE_PLUS_ONE || label->value == TEXT_PLUS_ONE ||
	       label->value == PROCESS_PLUS_ONE;
}

/* Finds the table and the entry that a label refers to. Returns false if it refers to none. */
static bool reference_of(const struct op_context *context, const struct label *label,
			 enum op_label_table *table, uint32_t *number)
{
	if (label->value < IMAGE)
		return false;
	*table = label->value == TEXT || label->value == TEXT_PLUS_ONE ? OP_TABLE_TEXTS
		 : label->value == PROCESS_PLUS_ONE		       ? OP_TABLE_PROCESSES
								       : OP_TABLE_IMAGES;
	*number = (uint32_t)get(context, label);
	return !is_plus_one(label) || (*number)--;
}

void op_context_renumber(struct op_context *context, op_renumber *renumber, void *state)
{
	enum op_label_table table;
	uint32_t number;

	for (const struct label *label = labels; label < labels + OP_LEN(labels); label++)
		if (reference_of(context, label, &table, &number))
			set(context, label, renumber(state, table, number) + is_plus_one(label));
}

bool op_context_fits(const struct op_context *context, size_t image_count, size_t text_count)
{
	enum op_label_table table;
	uint32_t number;

	for (const struct label *label = labels; label < labels + OP_LEN(labels); label++)
		if (reference_of(context, label, &table, &number) && table != OP_TABLE_PROCESSES &&
		    number >= (table == OP_TABLE_TEXTS ? text_count : image_count))
			return false;
	return true;
}
