#include "libdb/ledger.h"

#include "libdb/format/encode.h"
#include "libutil/file.h"
#include "libutil/lock.h"
#include "libutil/map.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define HALF_LIFE_NS OP_DAY
#define HEAT_STEPS 1024 /* The heat is stored in these fractions of a sample. */
#define ONLY_COPY_FACTOR 8
#define FIRST_PAUSE_NS (OP_SECOND / 2)
#define MOST_DOUBLINGS 14
#define MOST_FILE_FAULTS 3
#define DISPLACED_NS (10 * OP_MINUTE)
#define FIRST_BACKOFF_NS (2 * OP_MINUTE)
#define MOST_BACKOFF_DOUBLINGS 7
#define ASIDE OP_LEDGER_FILE ".new"

struct entry {
	char *name;
	uint64_t size;	/* The size of the original. */
	uint64_t stamp; /* It is 0 if there is none. */
	double heat;	/* Its value at the time `heated_wall_ns`. */
	uint64_t heated_wall_ns;
	bool has_copy, is_original_gone;
	/* The rest is not stored. `file_faults` counts the failures that the contents caused. */
	unsigned failures, file_faults, backoff_doublings;
	uint64_t retry_ns, displaced_until_ns, backoff_until_ns;
	uint64_t copy_bytes; /* The size of the copy that was displaced, or 0. */
};

struct op_ledger {
	pthread_mutex_t lock, saving; /* The second is held while the file is written. */
	struct op_map entries;	      /* By the hash of the name. */
	bool has_changed;	      /* The file is out of date. */
	bool has_news;		      /* That is in more than the heat. */
};

static struct entry *find(const struct op_ledger *ledger, const char *name)
{
	return op_map_get(&ledger->entries, op_hash_bytes(name, strlen(name)));
}

static struct entry *find_or_add(struct op_ledger *ledger, const char *name)
{
	struct entry *entry = find(ledger, name);

	if (!entry) {
		entry = OP_NEW(struct entry);
		entry->name = op_strdup(name);
		op_map_put(&ledger->entries, op_hash_bytes(name, strlen(name)), entry);
	}
	return entry;
}

static void free_entry(void *value)
{
	struct entry *entry = value;

	free(entry->name);
	free(entry);
}

static bool is_stored(const struct entry *entry)
{
	return entry->has_copy || entry->stamp;
}

static void take_entry(struct op_cursor *in, struct op_ledger *ledger)
{
	const char *name = op_take_cstring(in);
	struct entry taken = { .size = op_take_varint(in) };

	taken.stamp = op_take_varint(in);
	taken.heat = (double)op_take_varint(in) / HEAT_STEPS;
	taken.heated_wall_ns = op_take_varint(in);
	taken.has_copy = op_take_varint(in);
	taken.is_original_gone = op_take_varint(in);
	if (in->overrun || strchr(name, '/') || find(ledger, name))
		return;
	struct entry *entry = find_or_add(ledger, name);

	taken.name = entry->name;
	*entry = taken;
}

struct op_ledger *op_ledger_load(int images_dir)
{
	OP_AUTO(op_codec_deinit) struct op_codec codec = { 0 };
	OP_AUTO_FREE struct op_buffer bytes = { 0 };
	struct op_ledger *ledger = OP_NEW(struct op_ledger);
	struct op_block block;

	pthread_mutex_init(&ledger->lock, NULL);
	pthread_mutex_init(&ledger->saving, NULL);
	if (op_failed(op_read_file(images_dir, OP_LEDGER_FILE, OP_MOST_BLOCK_BYTES, &bytes)) ||
	    !op_block_next(&(struct op_block_walk){ .in = op_buffer_cursor(&bytes) }, &block) ||
	    block.type != OP_BLOCK_LEDGER || block.version > OP_FORMAT_VERSION)
		return ledger;
	for (struct op_cursor in = op_block_payload(&codec, &block); in.left;)
		take_entry(&in, ledger);
	return ledger;
}

static bool put_entry(void *value, void *out)
{
	const struct entry *entry = value;

	if (!is_stored(entry))
		return false;
	op_put_cstring(out, entry->name);
	OP_PUT_NUMBERS(out, entry->size, entry->stamp,
		       (uint64_t)fmin(entry->heat * HEAT_STEPS, 1e18), entry->heated_wall_ns,
		       entry->has_copy, entry->is_original_gone);
	return false;
}

/* Returns false if nothing has changed since the last call. */
static bool put_changes(struct op_ledger *ledger, struct op_buffer *payload)
{
	OP_LOCK(&ledger->lock);
	if (!ledger->has_changed)
		return false;
	ledger->has_changed = ledger->has_news = false;
	op_map_sweep(&ledger->entries, put_entry, payload);
	return true;
}

static bool write_file(int images_dir, const struct op_buffer *payload)
{
	OP_AUTO(op_codec_deinit) struct op_codec codec = { 0 };
	OP_AUTO_FREE struct op_buffer block = { 0 };
	OP_AUTO_CLOSE int fd = openat(images_dir, ASIDE,
				      O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

	op_block_put(&codec, &block, OP_BLOCK_LEDGER, payload, 1);
	return fd >= 0 && !fchmod(fd, 0644) && op_write_all(fd, block.at, block.len) &&
	       !renameat(images_dir, ASIDE, images_dir, OP_LEDGER_FILE);
}

void op_ledger_save(struct op_ledger *ledger, int images_dir)
{
	OP_AUTO_FREE struct op_buffer payload = { 0 };

	if (!ledger)
		return;
	pthread_mutex_lock(&ledger->saving);
	/* An outdated ledger would tell of copies that were evicted, so none is better. */
	if (put_changes(ledger, &payload) && !(payload.len && write_file(images_dir, &payload))) {
		unlinkat(images_dir, ASIDE, 0);
		unlinkat(images_dir, OP_LEDGER_FILE, 0);
		OP_LOCK(&ledger->lock);
		ledger->has_changed |= payload.len > 0;
	}
	pthread_mutex_unlock(&ledger->saving);
}

static bool has_news(struct op_ledger *ledger)
{
	OP_LOCK(&ledger->lock);
	return ledger->has_news;
}

void op_ledger_save_news(struct op_ledger *ledger, int images_dir)
{
	if (ledger && has_news(ledger))
		op_ledger_save(ledger, images_dir);
}

void op_ledger_free(struct op_ledger *ledger)
{
	if (ledger)
		op_map_destroy(&ledger->entries, free_entry);
	free(ledger);
}

struct pruning {
	struct op_ledger *ledger;
	bool (*is_gone)(void *context, const char *name);
	void *context;
};

static bool prune_entry(void *value, void *context)
{
	struct pruning *pruning = context;
	struct entry *entry = value;

	if (!pruning->is_gone(pruning->context, entry->name))
		return false;
	pruning->ledger->has_changed |= is_stored(entry);
	free_entry(entry);
	return true;
}

void op_ledger_prune(struct op_ledger *ledger, bool (*is_gone)(void *context, const char *name),
		     void *context)
{
	if (!ledger)
		return;
	OP_LOCK(&ledger->lock);
	op_map_sweep(&ledger->entries, prune_entry, &(struct pruning){ ledger, is_gone, context });
}

static double heat_at(const struct entry *entry, uint64_t wall_ns)
{
	uint64_t age_ns = wall_ns - OP_MIN(wall_ns, entry->heated_wall_ns);

	return entry->heat * exp2(-(double)age_ns / HALF_LIFE_NS);
}

double op_ledger_add_samples(struct op_ledger *ledger, const char *name, uint64_t size,
			     uint64_t samples)
{
	uint64_t wall_ns = op_clock_ns(CLOCK_REALTIME);

	if (!ledger)
		return 0;
	OP_LOCK(&ledger->lock);
	struct entry *entry = find_or_add(ledger, name);

	if (!samples && entry->size)
		return heat_at(entry, wall_ns);
	entry->size = size;
	entry->heat = heat_at(entry, wall_ns) + (double)samples;
	entry->heated_wall_ns = wall_ns;
	ledger->has_changed |= is_stored(entry);
	return entry->heat;
}

void op_ledger_set_original(struct op_ledger *ledger, const char *name, bool is_gone)
{
	if (!ledger)
		return;
	OP_LOCK(&ledger->lock);
	struct entry *entry = find_or_add(ledger, name);

	ledger->has_changed |= is_stored(entry) && entry->is_original_gone != is_gone;
	entry->is_original_gone = is_gone;
}

/* Returns a copy of the entry, or zeros. The caller must not use its name. */
static struct entry look_up(struct op_ledger *ledger, const char *name)
{
	if (!ledger)
		return (struct entry){ 0 };
	OP_LOCK(&ledger->lock);
	const struct entry *found = find(ledger, name);

	return found ? *found : (struct entry){ 0 };
}

double op_ledger_worth(struct op_ledger *ledger, const char *name)
{
	struct entry entry = look_up(ledger, name);

	return heat_at(&entry, op_clock_ns(CLOCK_REALTIME)) / (double)(entry.size + 1) *
	       (entry.is_original_gone ? ONLY_COPY_FACTOR : 1);
}

void op_ledger_set_copy(struct op_ledger *ledger, const char *name, bool has_copy)
{
	if (!ledger)
		return;
	OP_LOCK(&ledger->lock);
	struct entry *entry = find_or_add(ledger, name);

	if (entry->has_copy != has_copy)
		ledger->has_changed = ledger->has_news = true;
	entry->has_copy = has_copy;
}

bool op_ledger_has_copy(struct op_ledger *ledger, const char *name)
{
	return look_up(ledger, name).has_copy;
}

/* The backoff starts from its first length again once a day has passed without one. */
static void back_off(struct entry *entry, uint64_t now_ns)
{
	if (now_ns >= entry->backoff_until_ns + OP_DAY)
		entry->backoff_doublings = 0;
	entry->backoff_until_ns = now_ns + (FIRST_BACKOFF_NS << entry->backoff_doublings);
	entry->backoff_doublings = OP_MIN(entry->backoff_doublings + 1, MOST_BACKOFF_DOUBLINGS);
}

void op_ledger_note_refused(struct op_ledger *ledger, const char *name, uint64_t now_ns)
{
	if (!ledger)
		return;
	OP_LOCK(&ledger->lock);
	back_off(find_or_add(ledger, name), now_ns);
}

void op_ledger_note_displaced(struct op_ledger *ledger, const char *name, uint64_t copy_bytes,
			      uint64_t now_ns)
{
	if (!ledger)
		return;
	OP_LOCK(&ledger->lock);
	struct entry *entry = find_or_add(ledger, name);

	back_off(entry, now_ns);
	entry->copy_bytes = copy_bytes;
	entry->displaced_until_ns = now_ns + DISPLACED_NS;
}

bool op_ledger_may_evict(struct op_ledger *ledger, const char *name, uint64_t now_ns)
{
	return now_ns >= look_up(ledger, name).backoff_until_ns;
}

bool op_ledger_is_displaced(struct op_ledger *ledger, const char *name, uint64_t now_ns)
{
	return now_ns < look_up(ledger, name).displaced_until_ns;
}

uint64_t op_ledger_copy_bytes(struct op_ledger *ledger, const char *name)
{
	struct entry entry = look_up(ledger, name);

	return entry.copy_bytes ? entry.copy_bytes : entry.size / 2;
}

void op_ledger_set_stamp(struct op_ledger *ledger, const char *name, uint64_t stamp)
{
	if (!ledger)
		return;
	OP_LOCK(&ledger->lock);
	find_or_add(ledger, name)->stamp = stamp;
	ledger->has_changed = ledger->has_news = true;
}

char *op_ledger_find_stamp(struct op_ledger *ledger, uint64_t stamp)
{
	if (!ledger)
		return NULL;
	OP_LOCK(&ledger->lock);
	for (size_t i = 0; i < ledger->entries.cap; i++) {
		const struct entry *entry = ledger->entries.slots[i].value;

		if (entry && entry->stamp == stamp)
			return op_strdup(entry->name);
	}
	return NULL;
}

void op_ledger_note_attempt(struct op_ledger *ledger, const char *name, enum op_attempt result)
{
	bool has_worked = result == OP_ATTEMPT_WORKED;

	if (!ledger)
		return;
	OP_LOCK(&ledger->lock);
	struct entry *entry = find_or_add(ledger, name);

	entry->retry_ns = has_worked ? 0 : op_now_ns() + (FIRST_PAUSE_NS << entry->failures);
	entry->failures = has_worked ? 0 : OP_MIN(entry->failures + 1, MOST_DOUBLINGS);
	entry->file_faults = has_worked ? 0 : entry->file_faults + (result == OP_ATTEMPT_BAD_FILE);
}

bool op_ledger_may_attempt(struct op_ledger *ledger, const char *name)
{
	return op_now_ns() >= look_up(ledger, name).retry_ns;
}

bool op_ledger_is_unindexable(struct op_ledger *ledger, const char *name)
{
	return look_up(ledger, name).file_faults >= MOST_FILE_FAULTS;
}
