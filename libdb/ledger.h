/*
 * The ledger is what a daemon knows of each kept binary besides its files: how much it was sampled
 * lately, whether it should have a copy, and how to recognise its original without reading it. It
 * is stored in images/, and losing it costs no sample and no name.
 *
 * Binaries go by their kept names (images/kept.h). Every call is thread-safe. All but the first
 * accept a NULL ledger, which knows nothing.
 */
#pragma once

#include "libutil/error.h"

#define OP_LEDGER_FILE ".ledger"

struct op_ledger;

/* Returns an empty ledger if the file is missing or damaged. The caller frees it. */
struct op_ledger *op_ledger_load(int images_dir);
/* Stores the entries of copies and of stamps, if any of those have changed. */
void op_ledger_save(struct op_ledger *ledger, int images_dir);
/* The same, but a change of heat alone is not worth a write. */
void op_ledger_save_news(struct op_ledger *ledger, int images_dir);
void op_ledger_free(struct op_ledger *ledger);
/* Forgets the binaries for which `is_gone` is true. It must not call the ledger. */
void op_ledger_prune(struct op_ledger *ledger, bool (*is_gone)(void *context, const char *name),
		     void *context);

/*
 * Counts samples in the binary, which has `size` bytes. Returns its "heat": the sum of its samples,
 * in which each counts half as much for every day of its age.
 */
double op_ledger_add_samples(struct op_ledger *ledger, const char *name, uint64_t size,
			     uint64_t samples);
/* Notes whether the binary's original has been deleted or overwritten. */
void op_ledger_set_original(struct op_ledger *ledger, const char *name, bool is_gone);
/*
 * Returns how useful a copy of the binary is: its heat for each byte of the original, and several
 * times that if the original is known to be gone.
 */
double op_ledger_worth(struct op_ledger *ledger, const char *name);

/* A copy is noted when it is made and when it is evicted, so a deleted one can be told apart. */
void op_ledger_set_copy(struct op_ledger *ledger, const char *name, bool has_copy);
bool op_ledger_has_copy(struct op_ledger *ledger, const char *name);

/*
 * Notes that the cache refused to evict other copies for this binary's. The binary then backs off:
 * `op_ledger_may_evict` is false for a time that doubles on each occasion, so that the requests of
 * other binaries are heard.
 */
void op_ledger_note_refused(struct op_ledger *ledger, const char *name, uint64_t now_ns);
bool op_ledger_may_evict(struct op_ledger *ledger, const char *name, uint64_t now_ns);
/*
 * Notes that this binary's copy was evicted for another's. The binary backs off as after a refusal.
 * It also counts as displaced for ten minutes, in which it is not copied, so that it cannot take
 * the freed room back before the other copy is written.
 */
void op_ledger_note_displaced(struct op_ledger *ledger, const char *name, uint64_t copy_bytes,
			      uint64_t now_ns);
bool op_ledger_is_displaced(struct op_ledger *ledger, const char *name, uint64_t now_ns);
/* Estimates a copy's size: the size at which it was displaced, or else half the original's. */
uint64_t op_ledger_copy_bytes(struct op_ledger *ledger, const char *name);

/* A stamp is a hash, never 0, of file attributes that change whenever the contents do. */
void op_ledger_set_stamp(struct op_ledger *ledger, const char *name, uint64_t stamp);
/* Returns the kept name of the binary with this stamp, or NULL. The caller frees it. */
char *op_ledger_find_stamp(struct op_ledger *ledger, uint64_t stamp);

enum op_attempt {
	OP_ATTEMPT_WORKED,
	OP_ATTEMPT_FAILED,
	OP_ATTEMPT_BAD_FILE, /* It failed because of the binary's contents. */
};

/* After each failure to index or pack a binary, a longer time must pass before the next attempt. */
void op_ledger_note_attempt(struct op_ledger *ledger, const char *name, enum op_attempt result);
bool op_ledger_may_attempt(struct op_ledger *ledger, const char *name);
/* Tells whether the binary's contents have made several attempts fail since the last success. */
bool op_ledger_is_unindexable(struct op_ledger *ledger, const char *name);
