#include "libdb/retention/fairness.h"

#include "libdb/images/kept.h"
#include "libutil/file.h"

#include <errno.h>
#include <unistd.h>

/*
 * The fractions of the limit that names may hold against samples. One share is for all users but
 * root together, since a user may own many IDs. Root's binaries name everybody's samples.
 */
#define USERS_SHARE 8
#define ROOTS_SHARE 2

struct account {
	uint64_t uid, bytes;
};

struct accounts {
	struct account *at;
	size_t len, cap;
};

/* The kernel's symbols and the files of saved sessions are never removed, so nobody is charged. */
static bool is_charged(const struct op_census_image *image)
{
	enum op_kept_kind kind = op_kept_kind_of(image->name);

	return !image->is_cache && image->disk_bytes && image->needed_until != OP_NEEDED_FOREVER &&
	       (kind == OP_KEPT_INDEX || kind == OP_KEPT_LOG || op_kept_is_copy(kind));
}

/* What root is charged, what the others are together, and which of those has the most. */
struct charges {
	uint64_t roots_bytes, users_bytes;
	struct account heaviest;
	uint64_t runner_up_bytes;
	size_t user_count; /* It leaves out root. */
};

/* Returns one account for each owner, root included. The caller frees the list. */
static struct accounts list_accounts(const struct op_census *census, struct account wanted)
{
	struct accounts list = { 0 };
	size_t count = 0;

	if (wanted.bytes)
		OP_PUSH(list, wanted);
	OP_EACH (image, census->images)
		if (is_charged(image))
			OP_PUSH(list, { op_kept_owner(image->name), image->disk_bytes });
	OP_SORT_BY_KEY(list);
	OP_EACH (file, list) {
		if (count && list.at[count - 1].uid == file->uid)
			list.at[count - 1].bytes += file->bytes;
		else
			list.at[count++] = *file;
	}
	list.len = count;
	return list;
}

static struct charges add_up(const struct accounts *accounts)
{
	struct charges charges = { 0 };

	OP_EACH (account, *accounts) {
		*(account->uid ? &charges.users_bytes : &charges.roots_bytes) += account->bytes;
		if (!account->uid)
			continue;
		charges.user_count++;
		charges.runner_up_bytes = OP_MAX(charges.runner_up_bytes,
						 OP_MIN(account->bytes, charges.heaviest.bytes));
		if (account->bytes > charges.heaviest.bytes)
			charges.heaviest = *account;
	}
	return charges;
}

void op_fairness_bar(const struct op_census *census, struct op_tidying *how)
{
	OP_AUTO_FREE struct accounts accounts =
		list_accounts(census, (struct account){ how->wanted_by, how->wanted_bytes });
	struct charges charges = add_up(&accounts);
	uint64_t share = how->limits->bytes / USERS_SHARE;

	if (charges.users_bytes <= share)
		return;
	OP_EACH (account, accounts)
		if (account->uid && account->bytes * charges.user_count > share)
			OP_PUSH(how->barred, (uint32_t)account->uid);
}

/* Leaves an empty file in the place of the names, which tells reports and --verify why. */
static bool drop(const struct op_tidying *how, const char *file)
{
	OP_AUTO_FREE char *name = op_kept_name_of(file);
	int images_dir = how->session->images;

	op_kept_mark_dropped(images_dir, name);
	if (op_kept_is_copy(op_kept_kind_of(file)))
		op_ledger_set_copy(how->ledger, name, false);
	return !unlinkat(images_dir, file, 0) || errno == ENOENT;
}

/* Removes at least `bytes` of a user's names, if it can. Returns how many it removed. */
static uint64_t charge(struct op_census *census, const struct op_tidying *how, uint32_t uid,
		       uint64_t bytes)
{
	OP_AUTO_FREE OP_VEC(struct {
		uint64_t needed_until;
		struct op_census_image *image;
	}) files = { 0 };
	uint64_t removed = 0;
	size_t count = 0;

	OP_EACH (image, census->images) {
		if (!is_charged(image) || op_kept_owner(image->name) != uid)
			continue;
		bool is_in_use = how->is_pinned(how->context, image->name, false);

		if (uid || !is_in_use)
			OP_PUSH(files, { is_in_use ? UINT64_MAX : image->needed_until, image });
	}
	OP_SORT_BY_KEY(files);
	OP_EACH (file, files) {
		if (removed >= bytes || !drop(how, file->image->name))
			break;
		removed += file->image->disk_bytes;
		count++;
		op_census_discount(census, file->image);
	}
	OP_AUTO_FREE char *size = op_format_size(removed);

	if (count)
		op_note(how->notes,
			"removed the oldest names of user %u, who had the most, to spare the "
			"samples: "
			"%zu, %s",
			uid, count, size);
	return removed;
}

void op_fairness_enforce(struct op_census *census, const struct op_tidying *how, uint64_t goal)
{
	uint64_t users_share = how->limits->bytes / USERS_SHARE;
	uint64_t roots_share = how->limits->bytes / ROOTS_SHARE;

	while (census->total_bytes > goal) {
		OP_AUTO_FREE struct accounts accounts =
			list_accounts(census, (struct account){ 0 });
		struct charges charges = add_up(&accounts);
		uint64_t lacking = census->total_bytes - goal, excess = 0;
		uint32_t uid = 0;

		if (charges.users_bytes > users_share) {
			uid = (uint32_t)charges.heaviest.uid;
			/* A user stops paying when another has the most, give or take a step. */
			excess = OP_MIN(charges.users_bytes - users_share,
					charges.heaviest.bytes - charges.runner_up_bytes +
						users_share / 16);
		} else if (charges.roots_bytes > roots_share) {
			excess = charges.roots_bytes - roots_share;
		}
		if (!excess || !charge(census, how, uid, OP_MIN(lacking, excess)))
			return;
	}
}
