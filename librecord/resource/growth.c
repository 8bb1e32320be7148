#include "librecord/resource/growth.h"

#include "libutil/clock.h"

#define SHORT_RUN_NS (10 * OP_SECOND)
#define SHORT_RUNS_KEPT 4 /* A program's short runs of an hour count as this many, at most. */
#define LEAST_CHANGE (256 * OP_KIB)
#define LEVEL_SLACK OP_MIB /* The kernel's counts of pages lag. */
#define MOST_STACK_BYTES (8 * OP_MIB)
#define MOST_UNFOLLOWED 4096
#define LARGEST_LISTED 3

struct account {
	struct op_saved *stack;
	uint64_t bytes, stored_bytes; /* What it has now, and what the rows so far add up to. */
	uint64_t claimed_bytes;	      /* The part of `bytes` that a claim may take back. */
};

/* A sample that may yet be taken back. */
struct claim {
	uint64_t bytes;
	uint64_t token; /* Its page; or 0, and then `level` is the shared memory that it reached. */
	uint64_t level, ticket;
	struct books *books;
	struct account *account; /* It is NULL until the sample's stack is known. */
};

/* One process, from its start or its exec. */
struct books {
	uint32_t pid;
	uint64_t born_ns, exited_ns;
	bool is_victim, is_changed;
	struct op_levels levels;
	uint64_t stored_level; /* The level up to which the measured growth has been stored. */
	uint64_t first_level;
	struct op_saved *total;		   /* It has the process's labels, and no stack. */
	struct op_map accounts;		   /* By the hash of the stack. */
	OP_VEC(struct claim *) unfollowed; /* Those with no token, from the oldest. */
};

struct op_growth {
	struct op_counter *counter;
	struct op_processes *processes;
	uint32_t event;
	bool ends_all; /* Every process counts as gone, because the recording ends. */
	uint64_t began_ns, tickets, stack_bytes;
	uint64_t old_tickets;	      /* The count of tickets when the last window ended. */
	struct op_map by_pid;	      /* The books of the processes that run. */
	OP_VEC(struct books *) ended; /* Those that have exited or called exec in this window. */
	struct op_map by_token, by_ticket; /* The second has the claims that await a stack. */
	struct op_map short_runs;	   /* What a program's short runs have kept in this hour. */
	uint64_t hour;
};

static uint64_t sum_of(struct op_levels levels)
{
	return levels.anonymous + levels.shared;
}

/* Frees a claim, which the caller has taken out of `by_token` or `unfollowed`. */
static void end_claim(struct op_growth *growth, struct claim *claim, bool is_given_back)
{
	if (claim->account) {
		claim->account->claimed_bytes -= claim->bytes;
		claim->account->bytes -= is_given_back ? claim->bytes : 0;
		claim->books->is_changed = true;
	} else if (!is_given_back) { /* `take_stack` will free it. */
		claim->token = claim->level = 0;
		return;
	}
	op_map_remove(&growth->by_ticket, claim->ticket);
	free(claim);
}

static void end_token(struct op_growth *growth, uint64_t token, bool is_given_back)
{
	struct claim *claim = token ? op_map_remove(&growth->by_token, token) : NULL;

	if (claim)
		end_claim(growth, claim, is_given_back);
}

static void take_stack(void *context, uint64_t ticket, struct op_saved *stack)
{
	struct op_growth *growth = context;
	struct claim *claim = op_map_remove(&growth->by_ticket, ticket);
	struct account *account = claim ? op_map_get(&claim->books->accounts, stack->hash) : NULL;

	if (account || !claim) {
		op_saved_free(stack);
	} else {
		account = OP_NEW(struct account);
		account->stack = stack;
		growth->stack_bytes += stack->size;
		op_map_put(&claim->books->accounts, stack->hash, account);
	}
	if (!claim)
		return;
	account->bytes += claim->bytes;
	claim->books->is_changed = true;
	claim->account = account;
	account->claimed_bytes += claim->bytes;
	if (!claim->token && !claim->level)
		end_claim(growth, claim, false);
}

struct op_growth *op_growth_new(struct op_counter *counter, struct op_processes *processes,
				uint32_t event)
{
	struct op_growth *growth = OP_NEW(struct op_growth);

	*growth = (struct op_growth){ counter, processes, .event = event };
	op_counter_save_with(counter, take_stack, growth);
	return growth;
}

static void end_books(struct op_growth *growth, struct books *books, uint64_t time_ns)
{
	op_map_remove(&growth->by_pid, books->pid);
	books->exited_ns = time_ns;
	books->is_changed = true;
	OP_PUSH(growth->ended, books);
}

/* Returns the process's books, with the levels of the record. It may return NULL. */
static struct books *update_books(struct op_growth *growth, const struct op_resource_head *head)
{
	struct op_process *process = op_processes_sampled(growth->processes, head->pid);
	struct books *books = op_map_get(&growth->by_pid, head->pid);

	if (books && books->born_ns != process->born_ns) {
		end_books(growth, books, head->time_ns);
		books = NULL;
	}
	/* During an exec, the levels may be those of either program. */
	if (!books && (!process->application || process->exited_ns))
		return NULL;
	if (!books) {
		bool is_new = process->born_ns >= growth->began_ns && !head->is_forked;

		books = OP_NEW(struct books);
		books->pid = head->pid;
		books->born_ns = process->born_ns;
		books->first_level = books->stored_level =
			is_new ? 0
			       : sum_of(head->levels) - OP_MIN(sum_of(head->levels), head->weight);
		books->total = op_counter_save_total(growth->counter, process, growth->event,
						     head->cgroup_id, head->time_ns);
		op_map_put(&growth->by_pid, head->pid, books);
	}
	books->levels = head->levels;
	books->is_changed = true;
	while (books->unfollowed.len &&
	       books->unfollowed.at[books->unfollowed.len - 1]->level > head->levels.shared)
		end_claim(growth, books->unfollowed.at[--books->unfollowed.len], true);
	return books;
}

static void add_unfollowed(struct op_growth *growth, struct books *books, struct claim *claim)
{
	if (books->unfollowed.len == MOST_UNFOLLOWED) {
		for (size_t i = 0; i < MOST_UNFOLLOWED / 2; i++) {
			end_claim(growth, books->unfollowed.at[i], false);
			books->unfollowed.at[i] = books->unfollowed.at[i + MOST_UNFOLLOWED / 2];
		}
		books->unfollowed.len /= 2;
	}
	claim->level = books->levels.shared;
	OP_PUSH(books->unfollowed, claim);
}

uint64_t op_growth_take(struct op_growth *growth, const struct op_resource_head *head)
{
	struct claim *own = op_map_get(&growth->by_token, head->token);

	/* What a process frees as it exits was still there at the end, so it stays claimed. */
	if (own && head->news == OP_NEWS_FORGOTTEN && own->books->pid == head->pid && own->account)
		own->account->claimed_bytes += own->bytes;
	end_token(growth, head->token, head->news != OP_NEWS_FORGOTTEN);
	end_token(growth, head->evicted_token, false);
	/* Any process may happen to free another's page. */
	if (!head->pid || head->news == OP_NEWS_FORGOTTEN ||
	    (head->news == OP_NEWS_FREED && !op_map_get(&growth->by_pid, head->pid)))
		return 0;
	struct books *books = update_books(growth, head);

	if (!books || head->news != OP_NEWS_SAMPLE)
		return 0;
	struct claim *claim = OP_NEW(struct claim);

	*claim = (struct claim){ head->weight, head->token, .ticket = ++growth->tickets,
				 .books = books };
	op_map_put(&growth->by_ticket, claim->ticket, claim);
	if (claim->token)
		op_map_put(&growth->by_token, claim->token, claim);
	else if (books->levels.shared)
		add_unfollowed(growth, books, claim);
	return claim->ticket;
}

void op_growth_note_exit(struct op_growth *growth, uint32_t pid, uint64_t time_ns)
{
	struct books *books = op_map_get(&growth->by_pid, pid);

	if (books)
		end_books(growth, books, time_ns);
}

struct size {
	uint64_t bytes, pid;
};

static void put_process(struct op_buffer *text, const struct op_growth *growth, uint32_t pid,
			uint64_t bytes)
{
	const struct op_process *process = op_map_get(&growth->processes->by_pid, pid);
	OP_AUTO_FREE char *name = op_printable(process ? process->comm : "");
	OP_AUTO_FREE char *size = op_format_size(bytes);

	op_put_format(text, "%s[%u]%s%s", name, pid, bytes ? " " : "", bytes ? size : "");
}

char *op_growth_note_oom_kill(struct op_growth *growth, const struct op_resource_head *head)
{
	struct books *victim = op_map_get(&growth->by_pid, head->pid);
	OP_AUTO_FREE OP_VEC(struct size) others = { 0 };
	struct op_buffer text = { 0 };

	if (victim && sum_of(head->levels))
		victim->levels = head->levels;
	if (victim)
		victim->is_victim = victim->is_changed = true;
	op_put_format(&text, "OOM kill of ");
	put_process(&text, growth, head->pid, sum_of(victim ? victim->levels : head->levels));
	for (size_t i = 0; i < growth->by_pid.cap; i++) {
		const struct books *books = growth->by_pid.slots[i].value;

		if (books && books != victim)
			OP_PUSH(others, { sum_of(books->levels), books->pid });
	}
	OP_SORT_BY_KEY(others);
	for (size_t i = 1; i <= others.len && i <= LARGEST_LISTED; i++) {
		op_put_format(&text, i == 1 ? "; the largest others: " : ", ");
		put_process(&text, growth, (uint32_t)others.at[others.len - i].pid,
			    others.at[others.len - i].bytes);
	}
	return op_buffer_text(&text);
}

/* Counts the change from `*stored` to `bytes`. A small one waits, unless it is the last. */
static void store(struct op_growth *growth, struct op_saved *stack, uint64_t *stored,
		  uint64_t bytes, uint64_t least, uint64_t time_ns)
{
	if (op_distance(bytes, *stored) < OP_MAX(least, 1))
		return;
	op_count_saved(growth->counter, stack, op_distance(bytes, *stored), bytes < *stored,
		       time_ns);
	*stored = bytes;
}

/* Tells whether a process that has ended keeps its profile. */
static bool stays_counted(struct op_growth *growth, const struct books *books, uint64_t bytes)
{
	if (books->is_victim || books->exited_ns - books->born_ns >= SHORT_RUN_NS || !bytes)
		return true;
	uint64_t program = (uintptr_t)books->total->application;
	uint64_t *kept = op_map_get(&growth->short_runs, program);

	if (!kept)
		op_map_put(&growth->short_runs, program, kept = OP_NEW(uint64_t));
	if (*kept + bytes > SHORT_RUNS_KEPT * bytes)
		return false;
	*kept += bytes;
	return true;
}

#define EACH_ACCOUNT(account, books)                                                               \
	for (size_t slot_ = 0; slot_ < (books)->accounts.cap; slot_++)                             \
		for (struct account *account = (books)->accounts.slots[slot_].value; account;      \
		     account = NULL)

/* Returns a part of a sum, scaled so that the sum is within the limit. */
static uint64_t fitted(uint64_t part, uint64_t sum, uint64_t limit)
{
	return sum > limit ? (uint64_t)((__uint128_t)part * limit / sum) : part;
}

/*
 * The accounts cannot have more than the process has. They would where a page outlives its mapping,
 * or has gone while it was not followed. So the bytes with no claim are scaled down, and then the
 * rest.
 */
static void settle_books(struct op_growth *growth, struct books *books, uint64_t now_ns)
{
	uint64_t sums[2] = { 0 }, claimed[2] = { 0 }, level = sum_of(books->levels);
	uint64_t limits[2] = { books->levels.anonymous + LEVEL_SLACK,
			       books->levels.shared + LEVEL_SLACK };
	uint64_t time_ns = books->exited_ns ? books->exited_ns : now_ns;

	books->is_changed = false;
	EACH_ACCOUNT(account, books)
	{
		sums[account->stack->reason == OP_REASON_SHARED] += account->bytes;
		claimed[account->stack->reason == OP_REASON_SHARED] += account->claimed_bytes;
	}
	if (books->exited_ns && !stays_counted(growth, books, sums[0] + sums[1])) {
		limits[0] = limits[1] = 0;
		level = books->first_level;
	}
	EACH_ACCOUNT(account, books)
	{
		size_t kind = account->stack->reason == OP_REASON_SHARED;
		uint64_t bytes =
			fitted(account->claimed_bytes, claimed[kind], limits[kind]) +
			fitted(account->bytes - account->claimed_bytes, sums[kind] - claimed[kind],
			       limits[kind] - OP_MIN(limits[kind], claimed[kind]));

		store(growth, account->stack, &account->stored_bytes, bytes,
		      sums[kind] > limits[kind] && !books->exited_ns ? LEAST_CHANGE : 0, time_ns);
	}
	store(growth, books->total, &books->stored_level, level, LEAST_CHANGE, time_ns);
}

static void free_account(struct op_growth *growth, struct account *account)
{
	growth->stack_bytes -= account->stack->size;
	op_saved_free(account->stack);
	free(account);
}

/* An account that no claim refers to changes only by scaling, so it goes if room is short. */
static bool drop_if_closed(void *value, void *context)
{
	struct op_growth *growth = context;
	struct account *account = value;

	if (account->claimed_bytes ||
	    (account->bytes && growth->stack_bytes < MOST_STACK_BYTES / 2))
		return false;
	free_account(growth, account);
	return true;
}

static bool drop_token(void *value, void *context)
{
	struct op_growth *growth = context;
	struct claim *claim = value;

	if (!claim->books->exited_ns && growth->stack_bytes < MOST_STACK_BYTES)
		return false;
	/* Past the limit on stacks, a random half of the pages is no longer followed. */
	if (!claim->books->exited_ns && op_mix(growth->tickets, claim->ticket) & 1)
		return false;
	end_claim(growth, claim, false);
	return true;
}

/* A sample that a filter refuses never gets its stack. */
static bool drop_ticket(void *value, void *context)
{
	const struct op_growth *growth = context;
	struct claim *claim = value;

	if (!claim->books->exited_ns &&
	    (claim->token || claim->level || claim->ticket > growth->old_tickets))
		return false;
	free(claim);
	return true;
}

static void free_ended(struct op_growth *growth)
{
	if (growth->ended.len || growth->stack_bytes >= MOST_STACK_BYTES)
		op_map_sweep(&growth->by_token, drop_token, growth);
	OP_EACH (books, growth->ended)
		OP_EACH (claim, (*books)->unfollowed)
			end_claim(growth, *claim, false);
	op_map_sweep(&growth->by_ticket, drop_ticket, growth);
	OP_EACH (books, growth->ended) {
		EACH_ACCOUNT(account, *books)
		free_account(growth, account);
		op_saved_free((*books)->total);
		free((*books)->accounts.slots);
		free((*books)->unfollowed.at);
		free(*books);
	}
	growth->ended.len = 0;
}

/* The record of an exit may have been lost. */
static bool end_if_gone(void *value, void *context)
{
	struct op_growth *growth = context;
	struct books *books = value;

	if (!growth->ends_all && op_map_get(&growth->processes->by_pid, books->pid))
		return false;
	books->exited_ns = op_now_ns();
	OP_PUSH(growth->ended, books);
	return true;
}

void op_growth_settle(struct op_growth *growth, uint64_t now_ns)
{
	if (growth->hour != now_ns / OP_HOUR)
		op_map_destroy(&growth->short_runs, free);
	growth->hour = now_ns / OP_HOUR;
	op_map_sweep(&growth->by_pid, end_if_gone, growth);
	OP_EACH (books, growth->ended)
		settle_books(growth, *books, now_ns);
	free_ended(growth);
	growth->old_tickets = growth->tickets;
	for (size_t i = 0; i < growth->by_pid.cap; i++) {
		struct books *books = growth->by_pid.slots[i].value;

		while (books && books->unfollowed.len && growth->stack_bytes >= MOST_STACK_BYTES)
			end_claim(growth, books->unfollowed.at[--books->unfollowed.len], false);
		if (!books || !books->is_changed)
			continue;
		settle_books(growth, books, now_ns);
		op_map_sweep(&books->accounts, drop_if_closed, growth);
	}
}

void op_growth_begin(struct op_growth *growth, uint64_t now_ns)
{
	growth->ends_all = true;
	op_map_sweep(&growth->by_pid, end_if_gone, growth);
	growth->ends_all = false;
	free_ended(growth);
	growth->began_ns = now_ns;
}

void op_growth_free(struct op_growth *growth)
{
	if (!growth)
		return;
	op_growth_begin(growth, 0);
	op_map_destroy(&growth->short_runs, free);
	free(growth->by_pid.slots);
	free(growth->by_token.slots);
	free(growth->by_ticket.slots);
	free(growth->ended.at);
	free(growth);
}
