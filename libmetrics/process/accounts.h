/*
 * An account collects what one entry of the table of processes (libdb/format/process.h) has used
 * since the last sweep. A "tenure" says to which account a PID belonged during some time, so that
 * late counters and samples still find it after the process has ended.
 *
 * A short process gets an entry of its own unless it is one of many alike. Then it joins a pool,
 * whose processes have the same name, parent's name, user, cgroup and job.
 */
#pragma once

#include "bpf/programs/task_record.h"
#include "libmetrics/common/sweep.h"

struct op_account {
	struct op_process_info info; /* Its strings are in `strings`. */
	char *strings;
	uint64_t pool_key;

	uint64_t used[OP_TASK_COUNTERS];
	unsigned flags;		  /* The OP_TASK_HAS_* flags of all its records. */
	struct op_value resident; /* In KiB. */
	uint64_t swapped_kib, threads;
	uint64_t exits, failures;
	uint64_t end_wall_ns; /* It is 0 unless the process has exited. */
	int status;	      /* It is -1 unless the exit was seen. */
	bool is_living;
	bool has_just_ended;

	bool was_stored;      /* A sweep has stored it. */
	uint64_t numbered_in; /* The segment in which `number` holds, counted from 1; or 0. */
	uint32_t number;
	/*
	 * For a pool: the tenures that refer to it, and the short exits of this window and the
	 * last.
	 */
	uint32_t tenures, members, members_before;
	bool is_pool, has_parent;
};

struct op_tenure {
	uint64_t process_key;
	uint64_t since_ns, until_ns; /* The second is 0 until the tenure ends. */
	struct op_account *account;
	struct op_tenure *earlier; /* The PID's tenure before this one, or NULL. */
	void *process;		   /* It is for the caller, and NULL once the tenure has ended. */
};

/* A zeroed structure has no accounts. */
struct op_accounts {
	struct op_map by_pid; /* It holds each PID's latest tenure. */
	struct op_map pools;
	size_t tenures;
	unsigned singles; /* How many short processes have kept their own entries in this window. */
	uint64_t segment; /* That of the last sweep, counted from 1. */
	uint32_t numbered;
	uint64_t line_bytes; /* How much of the allowance for command lines has been used. */
};

/* Starts a tenure with a new account, which has yet to be described. */
struct op_tenure *op_accounts_open(struct op_accounts *accounts, uint32_t pid, uint64_t process_key,
				   uint64_t since_ns);
/* Returns the latest tenure of this process, or NULL. */
struct op_tenure *op_accounts_find(const struct op_accounts *accounts, uint32_t pid,
				   uint64_t process_key);
/* Says whose the account is. The strings are copied. */
void op_account_describe(struct op_account *account, const struct op_process_info *info,
			 const char *parent_name);
/*
 * Takes in a level of resident memory. `peak_kib` is a higher one that it has had meanwhile, or 0.
 */
void op_account_hold(struct op_account *account, uint64_t kib, uint64_t peak_kib);
/*
 * Ends a tenure, whose account may then become part of a pool. For an exit, set the account's
 * `end_wall_ns` and `status` first.
 */
void op_accounts_close(struct op_accounts *accounts, struct op_tenure *tenure, uint64_t now_ns);
/* Charges CPU time to the pool of an account's children that no sweep saw. */
void op_accounts_charge_children(struct op_accounts *accounts, const struct op_account *parent,
				 uint64_t cpu_ns);

/*
 * Calls `visit` with the `process` of each tenure that has not ended. It may close, but not open.
 */
void op_accounts_each_process(struct op_accounts *accounts,
			      void (*visit)(void *context, void *process), void *context);
/* Stores the accounts, finds the sweep's sampled processes, and forgets old tenures. */
void op_accounts_store(struct op_accounts *accounts, struct op_sweep *sweep);
/* Forgets the tenures that have ended, if there are too many. */
void op_accounts_limit(struct op_accounts *accounts);
void op_accounts_deinit(struct op_accounts *accounts);
