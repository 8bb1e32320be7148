#include "libpp/views/table.h"

struct op_line_key op_key_within(struct op_line_key key, unsigned by)
{
	return (struct op_line_key){
		.address = by & OP_BY_ADDRESS ? key.address : 0,
		.group = by & OP_BY_GROUP ? key.group : NULL,
		.application = by & OP_BY_APPLICATION ? key.application : 0,
		.tgid = by & OP_BY_PROCESS ? key.tgid : 0,
		.tid = by & OP_BY_THREAD ? key.tid : 0,
		.image = by & OP_BY_IMAGE ? key.image : 0,
		.symbol = by & OP_BY_SYMBOL ? key.symbol : 0,
		.other = by & OP_BY_OTHER ? key.other : 0,
	};
}

struct op_line_key op_table_key(const struct op_table *table, const struct op_profile_row *row)
{
	struct op_profile *profile = table->profile;
	const struct op_profile_context *context = &profile->contexts.at[row->context];
	struct op_line_key key = { 0,
				   op_profile_group(profile, context),
				   context->application,
				   context->tgid,
				   context->tid,
				   profile->images.at[row->image].shown_as,
				   row->symbol,
				   0 };

	if (table->by & OP_BY_ADDRESS)
		key.address = op_profile_address(profile, row->image, row->offset);
	return op_key_within(key, table->by);
}

static uint32_t cell_for(struct op_table *table, const struct op_line_key *key, uint32_t column)
{
	struct op_line line = { .key = *key };
	struct op_cell cell = { .line = OP_INTERN(table->line_index, table->lines, &line,
						  sizeof *key),
				.column = column };

	return OP_INTERN(table->cell_index, table->cells, &cell, offsetof(struct op_cell, samples));
}

void op_table_add(struct op_table *table, const struct op_line_key *key, uint32_t column,
		  uint64_t samples, uint64_t weight)
{
	uint32_t number = cell_for(table, key, column);

	table->cells.at[number].samples += samples;
	table->cells.at[number].weight += weight;
}

static int compare_cells(const void *first, const void *second)
{
	const struct op_cell *a = first, *b = second;

	return a->line != b->line ? OP_COMPARE(a->line, b->line) : OP_COMPARE(a->column, b->column);
}

void op_table_finish(struct op_table *table)
{
	uint32_t first_event = op_columns_single_event(table->profile, NULL);

	/* If each line has only one cell, the cells were made in order. */
	if (table->cells.len != table->lines.len)
		OP_SORT(table->cells, compare_cells);
	OP_EACH (cell, table->cells) {
		struct op_line *line = &table->lines.at[cell->line];

		if (!line->cell_count++)
			line->first_cell = (uint32_t)(cell - table->cells.at);
		if (table->columns->at[cell->column].event == first_event) {
			line->samples += cell->samples;
			line->weight += cell->weight;
		} else {
			line->other_samples += cell->samples;
		}
	}
	free(table->line_index.slots);
	free(table->cell_index.slots);
	table->line_index = table->cell_index = (struct op_index){ 0 };
}

void op_table_build(struct op_table *table, struct op_profile *profile,
		    const struct op_columns *columns, unsigned by)
{
	const struct op_profile_row *before = NULL;
	uint32_t cell = 0;

	*table = (struct op_table){ .profile = profile, .columns = columns, .by = by };
	OP_EACH (row, profile->rows) {
		/* Neighbouring rows often share a cell, which saves looking it up. */
		if (!before || by & OP_BY_ADDRESS || row->symbol != before->symbol ||
		    row->context != before->context || row->image != before->image) {
			struct op_line_key key = op_table_key(table, row);

			cell = cell_for(table, &key, columns->of_context[row->context]);
		}
		table->cells.at[cell].samples += row->samples;
		table->cells.at[cell].weight += row->weight;
		before = row;
	}
	op_table_finish(table);
}

void op_table_deinit(struct op_table *table)
{
	free(table->lines.at);
	free(table->cells.at);
	free(table->line_index.slots);
	free(table->cell_index.slots);
	*table = (struct op_table){ 0 };
}

struct op_cell op_table_cell(const struct op_table *table, const struct op_line *line,
			     uint32_t column)
{
	struct op_cell wanted = { table->cells.at[line->first_cell].line, column, 0, 0 };
	const struct op_cell *found = bsearch(&wanted, table->cells.at + line->first_cell,
					      line->cell_count, sizeof wanted, compare_cells);

	return found ? *found : wanted;
}

struct sorting {
	const struct op_table *table;
	const struct op_sort *sort;
};

static int compare_images(const struct sorting *sorting, uint32_t a, uint32_t b)
{
	struct op_profile *profile = sorting->table->profile;

	return a == b ? 0
		      : strcmp(op_profile_image_name(profile, a, sorting->sort->whole_paths),
			       op_profile_image_name(profile, b, sorting->sort->whole_paths));
}

int op_compare_locations(struct op_location a, struct op_location b, bool whole_paths)
{
	if (!a.file || !b.file)
		return OP_COMPARE(!a.file, !b.file);
	int order = whole_paths ? strcmp(a.file, b.file)
				: strcmp(op_base_name(a.file), op_base_name(b.file));

	return order ? order : OP_COMPARE(a.line, b.line);
}

static int compare_by(const struct sorting *sorting, enum op_sort_key key, const struct op_line *a,
		      const struct op_line *b)
{
	struct op_profile *profile = sorting->table->profile;
	bool symbols_differ = a->key.symbol != b->key.symbol;

	switch (key) {
	case OP_SORT_SAMPLE:
		return a->weight != b->weight ? OP_COMPARE(b->weight, a->weight)
					      : OP_COMPARE(b->other_samples, a->other_samples);
	case OP_SORT_IMAGE:
		return compare_images(sorting, a->key.image, b->key.image);
	case OP_SORT_APPLICATION:
		return compare_images(sorting, a->key.application, b->key.application);
	case OP_SORT_SYMBOL:
		return symbols_differ ? strcmp(op_profile_symbol_name(profile, a->key.symbol),
					       op_profile_symbol_name(profile, b->key.symbol))
				      : 0;
	case OP_SORT_DEBUG:
		return symbols_differ ? op_compare_locations(
						op_profile_symbol_location(profile, a->key.symbol),
						op_profile_symbol_location(profile, b->key.symbol),
						sorting->sort->whole_paths)
				      : 0;
	default:
		if (a->key.address != b->key.address)
			return OP_COMPARE(a->key.address, b->key.address);
		return symbols_differ ? OP_COMPARE(profile->symbols.at[a->key.symbol].is.start,
						   profile->symbols.at[b->key.symbol].is.start)
				      : 0;
	}
}

static int compare_lines(const void *first, const void *second, void *context)
{
	const struct sorting *sorting = context;
	const struct op_line *a = first, *b = second;
	int order = 0;

	for (size_t i = 0; i < sorting->sort->count && !order; i++)
		order = compare_by(sorting, sorting->sort->keys[i], a, b);
	/* Looking up source lines is too slow for merely breaking a tie. */
	for (enum op_sort_key key = 0; key < OP_SORT_KEYS && !order; key++)
		if (key != OP_SORT_DEBUG)
			order = compare_by(sorting, key, a, b);
	if (!order)
		order = OP_COMPARE(a->first_cell, b->first_cell);
	return sorting->sort->reverse ? -order : order;
}

void op_table_sort(struct op_table *table, const struct op_sort *sort)
{
	if (table->lines.len)
		qsort_r(table->lines.at, table->lines.len, sizeof *table->lines.at, compare_lines,
			&(struct sorting){ table, sort });
}

void op_table_nest(struct op_table *inner, struct op_table *outer)
{
	OP_AUTO_FREE OP_VEC(struct op_line_key) keys = { 0 };
	OP_AUTO_FREE struct op_index index = { 0 };
	struct op_line *nested = op_alloc(inner->lines.len, sizeof *nested);
	uint32_t next = 0;

	OP_EACH (line, outer->lines) {
		OP_INTERN(index, keys, &line->key, sizeof line->key);
		line->child_count = 0;
	}
	OP_EACH (line, inner->lines) {
		struct op_line_key key = op_key_within(line->key, outer->by);

		line->parent = OP_INTERN(index, keys, &key, sizeof key);
		outer->lines.at[line->parent].child_count++;
	}
	OP_EACH (line, outer->lines) {
		line->first_child = next;
		next += line->child_count;
		line->child_count = 0;
	}
	OP_EACH (line, inner->lines) {
		struct op_line *parent = &outer->lines.at[line->parent];

		nested[parent->first_child + parent->child_count++] = *line;
	}
	free(inner->lines.at);
	inner->lines.at = nested;
	inner->lines.cap = inner->lines.len;
}

void op_table_hide_below(struct op_table *table, double percent)
{

	OP_EACH (line, table->lines) {
		line->hidden = true;
		OP_EACH_CELL (cell, table, line)
			line->hidden &=
				op_percent(cell->weight, table->columns->at[cell->column].weight) <
				percent;
	}
}

bool *op_symbols_reaching(struct op_profile *profile, double percent)
{
	OP_AUTO(op_columns_deinit) struct op_columns columns = { 0 };
	OP_AUTO_TABLE struct op_table table = { 0 };
	bool *reaches = op_alloc(profile->symbols.len, sizeof *reaches);

	memset(reaches, percent <= 0, profile->symbols.len * sizeof *reaches);
	op_columns_init(&columns, profile, 0);
	op_table_build(&table, profile, &columns, OP_BY_SYMBOL);
	op_table_hide_below(&table, percent);
	OP_EACH (line, table.lines)
		reaches[line->key.symbol] = !line->hidden;
	return reaches;
}

struct op_error *op_table_require_shown(const struct op_table *table, double percent)
{
	OP_EACH (line, table->lines)
		if (!line->hidden)
			return NULL;
	return op_remedy(op_fail("nothing reaches the threshold of %g%%", percent),
			 "give a lower --threshold");
}
