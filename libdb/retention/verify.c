#include "libdb/retention/verify.h"

#include "libdb/images/kept.h"
#include "libdb/ledger.h"
#include "libdb/segment/file.h"
#include "libdb/segment/listing.h"
#include "libdb/segment/reader.h"
#include "libutil/file.h"

#include <errno.h>
#include <unistd.h>

#define MOST_TRIES 20

struct check {
	const struct op_session *session;
	struct op_verify_result *result;
	const char *set_path;
	int set_dir;
	struct op_ledger *ledger;
	struct op_strings checked; /* The kept names that have been looked for. */
	bool is_archive;	   /* An archive has only the images that its samples need. */
	OP_VEC(bool) is_node_seen; /* By node number, in the segment that is being read. */
};

void op_verify_result_deinit(struct op_verify_result *result)
{
	op_list_deinit(&result->damage);
	op_list_deinit(&result->remarks);
}

static void check_rollups(struct check *check, const struct op_outline *outline)
{
	for (enum op_rollup rollup = 0; rollup < OP_ROLLUPS; rollup++) {
		OP_AUTO_FREE char *path =
			op_format("%s/%s", outline->name.text, op_rollups[rollup].file);

		if (outline->rollups >> rollup & 1 &&
		    !op_rollup_is_whole(check->set_dir, &outline->name, rollup) &&
		    !faccessat(check->set_dir, path, F_OK, 0))
			OP_PUSH(check->result->damage,
				op_format("%s/%s is damaged: no sample is lost; remove it, and the "
					  "daemon makes it again",
					  check->set_path, path));
	}
}

static bool see_outline(void *context, const struct op_outline *outline)
{
	struct check *check = context;

	check_rollups(check, outline);
	if (outline->is_damaged)
		OP_PUSH(check->result->damage,
			op_format("%s/%s/" OP_OUTLINE_FILE " is damaged: no sample is lost",
				  check->set_path, outline->name.text));
	return true;
}

/* The ledger is read again, because a daemon may have evicted the copy since the check began. */
static bool was_deleted(const struct check *check, const char *name)
{
	if (!op_ledger_has_copy(check->ledger, name))
		return false;
	struct op_ledger *now = op_ledger_load(check->session->images);
	bool has_copy = op_ledger_has_copy(now, name);

	op_ledger_free(now);
	return has_copy;
}

/* Returns a line about the image's missing files, or NULL. The caller frees it. */
static char *describe_missing(const struct check *check, const struct op_image_info *image,
			      bool *is_damage)
{
	int images_dir = check->session->images;
	const char *top = check->session->path, *name = image->kept;

	*is_damage = false;
	/* The copy is looked for first, because the keeper indexes a copy before it evicts it. */
	if (op_kept_exists(images_dir, name, ""))
		return NULL;
	bool is_packed = op_kept_exists(images_dir, name, OP_PACKED_SUFFIX);

	if (op_kept_exists(images_dir, name, OP_NAMES_SUFFIX))
		return is_packed || !was_deleted(check, name)
			       ? NULL
			       : op_format("%s/images/%s is missing, and was not evicted: it was "
					   "the copy "
					   "of %s, whose names remain",
					   top, name, image->path);
	if (*image->problem || op_kept_exists(images_dir, name, OP_DROPPED_SUFFIX))
		return NULL;
	*is_damage = true;
	if (image->kind != OP_IMAGE_ELF)
		return op_format("%s/images/%s is missing: it was the copy of %s", top, name,
				 image->path);
	if (is_packed)
		return op_format("%s/images/%s" OP_NAMES_SUFFIX
				 " is missing: it was the names index of %s",
				 top, name, image->path);
	return op_format("%s/images/%s is missing: it was the copy of %s, and its names index is "
			 "missing too",
			 top, name, image->path);
}

/* A daemon removes the oldest segment first, and then the images that only it needed. */
static bool was_just_removed(const struct check *check, const struct op_segment *segment)
{
	OP_AUTO_FREE struct op_segment_names names = { 0 };

	return op_session_lock_holder(check->session) &&
	       !op_failed(op_segments_list(check->set_dir, &names, NULL)) &&
	       (names.len ? names.at->first > segment->header.first_sequence
			  : faccessat(check->set_dir, OP_JOURNAL, F_OK, 0) != 0);
}

/* Reports the frame's kept files, once, if they are missing. */
static void check_present(struct check *check, const struct op_segment *segment,
			  struct op_code_id code)
{
	const struct op_image_info *image = op_image_of(&segment->tables, code);
	size_t before = check->checked.by_hash.len;
	bool is_damage;

	/* A JIT with no map has no log. */
	if (!image || !*image->kept || image->kind == OP_IMAGE_JIT)
		return;
	op_strings_add(&check->checked, image->kept);
	OP_AUTO_FREE char *line = check->checked.by_hash.len > before
					  ? describe_missing(check, image, &is_damage)
					  : NULL;

	if (line && !was_just_removed(check, segment))
		op_list_add(is_damage ? &check->result->damage : &check->result->remarks, line);
}

static bool see_segment(void *context, const struct op_segment *segment)
{
	struct check *check = context;

	check->result->segments++;
	check->result->windows += segment->windows.len;
	for (uint32_t i = 0; !check->is_archive && i < segment->tables.images.len; i++)
		check_present(check, segment, op_native_code_id(i));
	check->is_node_seen.len = 0;
	OP_EXTEND(check->is_node_seen, segment->tables.nodes.len + 1);
	return true;
}

static void see_group(void *context, const struct op_segment *segment, const struct op_group *group)
{
	struct check *check = context;
	const struct op_node *nodes = segment->tables.nodes.at;
	uint32_t data_image = segment->tables.contexts.at[group->context].data_image;

	if (check->is_archive)
		check_present(check, segment, group->code);
	if (check->is_archive && data_image)
		check_present(check, segment, op_native_code_id(data_image - 1));
	if (op_is_in_totals(&segment->header, segment->tables.contexts.at[group->context].event))
		check->result->samples += op_group_samples(&segment->tables, group);
	for (const struct op_row *row = group->rows; row < group->rows + group->row_count; row++) {
		for (uint32_t node = row->caller;
		     check->is_archive && node && !check->is_node_seen.at[node];
		     node = nodes[node - 1].parent) {
			check->is_node_seen.at[node] = true;
			check_present(check, segment, nodes[node - 1].code);
		}
	}
}

static struct op_error *check_set(const struct op_session *session, const char *set,
				  struct op_verify_result *result)
{
	OP_AUTO(op_strings_deinit) struct op_strings strings = { 0 };
	OP_AUTO_FREE char *path = op_format("%s/samples/%s", session->path, set);
	OP_AUTO_CLOSE int dir = op_open_dir(session->samples, set);
	struct check check = { session, result, path, dir,
			       .is_archive = op_session_is_archive(session) };

	if (dir < 0)
		return errno == ENOENT ? NULL : op_fail_errno("cannot read %s", path);
	if (!faccessat(dir, OP_DAMAGED_JOURNAL, F_OK, 0))
		OP_PUSH(result->remarks, op_format("%s/" OP_DAMAGED_JOURNAL
						   " was damaged, and what could be read of "
						   "it was sealed; it may be removed",
						   path));
	check.ledger = op_ledger_load(session->images);
	struct op_error *err = op_samples_read(
		dir, path,
		&(struct op_reading){ see_segment, see_group, &check, true, &strings, NULL,
				      &result->damage, see_outline, .event = NULL });

	op_strings_deinit(&check.checked);
	op_ledger_free(check.ledger);
	free(check.is_node_seen.at);
	return err;
}

static struct op_error *check_all(const struct op_session *session, struct op_verify_result *result)
{
	OP_AUTO_LIST struct op_list sets = { 0 };
	OP_AUTO_LIST struct op_list names = { 0 };

	op_session_list_sets(session, &sets);
	OP_EACH (set, sets)
		OP_TRY(check_set(session, *set, result));
	op_failed(op_list_dir(session->images, ".", &names));
	OP_EACH (name, names) {
		struct op_error *err = **name == '.' ? NULL : op_kept_check(session->images, *name);

		result->images += **name != '.' && op_kept_kind_of(*name) != OP_KEPT_DROPPED;
		if (err && err->errnum != ENOENT)
			OP_PUSH(*(err->errnum == EACCES ? &result->remarks : &result->damage),
				op_format("%s/images/%s %s: %s", session->path, *name,
					  err->errnum == EACCES ? "was not checked" : "is damaged",
					  err->message));
		op_error_free(err);
	}
	return NULL;
}

struct op_error *op_verify(const struct op_session *session, struct op_verify_result *result)
{
	for (int tries = 1;; tries++) {
		struct op_error *err = check_all(session, result);

		if (!err || err->errnum != ESTALE || tries == MOST_TRIES)
			return err;
		op_error_free(err);
		op_verify_result_deinit(result);
		*result = (struct op_verify_result){ 0 };
	}
}
