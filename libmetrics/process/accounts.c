#include "libmetrics/process/accounts.h"

/* A process is short if it ends within the first of these, and uses less than the second. */
#define SHORT_LIFE_NS (10 * OP_SECOND)
#define SHORT_CPU_NS OP_SECOND
/* A young process whose like are being pooled is not stored while it has used less than this. */
#define WAITING_CPU_NS (50 * OP_MS)
#define CROWD 10 /* With this many short exits in a window, a pool is used. */
#define MOST_SINGLES                                                                               \
	64 /* Any further short processes of a window are pooled, however few are alike. */
#define MOST_POOLS 512
#define LINGER_NS (6 * OP_SECOND) /* A sample may be counted up to five seconds late. */
#define MOST_TENURES 200000
/*
 * Command lines hardly compress, so anyone could fill the history with them. Those of new processes
 * are stored up to the first of these rates, and in bursts of up to the second.
 */
#define LINE_BYTES_A_SECOND 1000
#define MOST_LINE_BYTES OP_MIB

static struct op_account *account_new(void)
{
	struct op_account *account = OP_NEW(struct op_account);

	*account = (struct op_account){ op_unknown_process, .status = -1 };
	return account;
}

static void account_free(void *account)
{
	free(((struct op_account *)account)->strings);
	free(account);
}

struct op_tenure *op_accounts_open(struct op_accounts *accounts, uint32_t pid, uint64_t process_key,
				   uint64_t since_ns)
{
	struct op_tenure *tenure = OP_NEW(struct op_tenure);

	*tenure = (struct op_tenure){ process_key, since_ns, .account = account_new() };
	tenure->account->is_living = true;
	tenure->earlier = op_map_put(&accounts->by_pid, pid, tenure);
	accounts->tenures++;
	return tenure;
}

struct op_tenure *op_accounts_find(const struct op_accounts *accounts, uint32_t pid,
				   uint64_t process_key)
{
	struct op_tenure *tenure = op_map_get(&accounts->by_pid, pid);

	while (tenure && tenure->process_key != process_key)
		tenure = tenure->earlier;
	return tenure;
}

void op_account_describe(struct op_account *account, const struct op_process_info *info,
			 const char *parent_name)
{
	struct op_process_info copy = *info;
	/* All but the last two make the key of its pool. */
	const char **texts[] = { &parent_name, &copy.name,	&copy.user,	   &copy.cgroup,
				 &copy.job,    &copy.container, &copy.command_line };
	struct op_buffer strings = { 0 };
	size_t starts[OP_LEN(texts)];

	for (size_t i = 0; i < OP_LEN(texts); i++) {
		starts[i] = strings.len;
		op_put_cstring(&strings, *texts[i]);
	}
	for (size_t i = 0; i < OP_LEN(texts); i++)
		*texts[i] = (char *)strings.at + starts[i];
	free(account->strings);
	account->strings = (char *)strings.at;
	account->pool_key = op_hash_bytes(strings.at, starts[OP_LEN(texts) - 2]);
	account->info = copy;
	account->numbered_in = 0;
}

void op_account_hold(struct op_account *account, uint64_t kib, uint64_t peak_kib)
{
	struct op_value *resident = &account->resident;

	*resident = (struct op_value){ kib, OP_MIN(resident->least, kib),
				       OP_MAX(resident->most, OP_MAX(kib, peak_kib)) };
	account->flags |= OP_TASK_HAS_MEMORY;
}

static struct op_account *pool_for(struct op_accounts *accounts, const struct op_account *member)
{
	struct op_account *pool = op_map_get(&accounts->pools, member->pool_key);
	bool is_full = !pool && accounts->pools.len >= MOST_POOLS;

	pool = is_full ? op_map_get(&accounts->pools, 0) : pool;
	if (pool)
		return pool;
	struct op_process_info info = is_full ? op_other_processes : op_pool_of(member->info);

	pool = account_new();
	pool->is_pool = true;
	op_account_describe(pool, &info, "");
	op_map_put(&accounts->pools, is_full ? 0 : member->pool_key, pool);
	return pool;
}

static bool is_crowded(const struct op_account *pool)
{
	return pool && OP_MAX(pool->members, pool->members_before) >= CROWD;
}

/* In each window, a pool has the parent that all its members share, if there is one. */
static void add_parent(struct op_account *pool, uint32_t parent_pid)
{
	uint32_t shared = !pool->has_parent || pool->info.parent_pid == parent_pid ? parent_pid : 0;

	if (shared != pool->info.parent_pid)
		pool->numbered_in = 0;
	pool->info.parent_pid = shared;
	pool->has_parent = true;
}

static void join_pool(struct op_tenure *tenure, struct op_account *pool)
{
	struct op_account *member = tenure->account;

	for (size_t i = 0; i < OP_TASK_COUNTERS; i++)
		pool->used[i] += member->used[i];
	pool->flags |= member->flags;
	pool->resident.most = OP_MAX(pool->resident.most, member->resident.most);
	pool->exits += member->exits;
	pool->failures += member->failures;
	pool->tenures++;
	add_parent(pool, member->info.parent_pid);
	tenure->account = pool;
	account_free(member);
}

void op_accounts_close(struct op_accounts *accounts, struct op_tenure *tenure, uint64_t now_ns)
{
	struct op_account *account = tenure->account;

	tenure->until_ns = now_ns;
	tenure->process = NULL;
	account->resident = (struct op_value){ .most = OP_MAX(account->resident.most,
							      account->resident.value) };
	account->swapped_kib = account->threads = 0;
	account->is_living = false;
	account->has_just_ended = true;
	account->exits = account->end_wall_ns != 0;
	account->failures = account->status > 0;
	if (now_ns > tenure->since_ns + SHORT_LIFE_NS ||
	    account->used[OP_TASK_CPU_NS] > SHORT_CPU_NS)
		return;
	struct op_account *pool = pool_for(accounts, account);

	if (!account->was_stored && (is_crowded(pool) || accounts->singles++ >= MOST_SINGLES))
		join_pool(tenure, pool);
	pool->members++;
}

void op_accounts_charge_children(struct op_accounts *accounts, const struct op_account *parent,
				 uint64_t cpu_ns)
{
	struct op_process_info info = parent->info;
	struct op_account children = { 0 };

	info.name = "[exited children]";
	op_account_describe(&children, &info, parent->info.name);
	struct op_account *pool = pool_for(accounts, &children);

	pool->used[OP_TASK_CPU_NS] += cpu_ns;
	add_parent(pool, parent->info.pid);
	free(children.strings);
}

struct visiting {
	void (*visit)(void *context, void *process);
	void *context;
};

static bool visit_tenures(void *latest, void *context)
{
	const struct visiting *visiting = context;

	for (struct op_tenure *tenure = latest; tenure; tenure = tenure->earlier)
		if (tenure->process)
			visiting->visit(visiting->context, tenure->process);
	return false;
}

void op_accounts_each_process(struct op_accounts *accounts,
			      void (*visit)(void *context, void *process), void *context)
{
	op_map_sweep(&accounts->by_pid, visit_tenures, &(struct visiting){ visit, context });
}

/* The state of a pass over all the accounts. */
struct pass {
	struct op_accounts *accounts;
	struct op_sweep *sweep; /* It is NULL if the pass only forgets. */
	uint64_t now_ns;
	uint64_t forgets_until_ns;
};

static uint32_t number_of(const struct pass *pass, struct op_account *account)
{
	size_t bytes = account->was_stored ? 0 : strlen(account->info.command_line);

	if (pass->accounts->line_bytes + bytes > MOST_LINE_BYTES) {
		account->info.command_line = "";
		op_sweep_subject(pass->sweep, OP_OF_ABSENCE, 0,
				 "some command lines: too many new processes had long ones");
	} else {
		pass->accounts->line_bytes += bytes;
	}
	if (account->numbered_in != pass->accounts->segment) {
		account->numbered_in = pass->accounts->segment;
		account->number = pass->accounts->numbered++;
		op_sweep_add_process(pass->sweep, &account->info);
	}
	account->was_stored = true;
	return account->number;
}

/* Returns the pool that a young process will probably join, or NULL. */
static struct op_account *awaited_pool(const struct pass *pass, const struct op_tenure *tenure)
{
	const struct op_account *account = tenure->account;
	struct op_account *pool = account->is_living && !account->was_stored &&
						  pass->now_ns < tenure->since_ns + SHORT_LIFE_NS &&
						  account->used[OP_TASK_CPU_NS] < WAITING_CPU_NS
					  ? op_map_get(&pass->accounts->pools, account->pool_key)
					  : NULL;

	return is_crowded(pool) ? pool : NULL;
}

/* Takes whole units out of a counter. What is left over counts toward the next sweep. */
static uint64_t take_units(uint64_t *counter, uint64_t unit)
{
	uint64_t units = *counter / unit;

	*counter %= unit;
	return units;
}

static void store_counters(struct op_account *account, struct op_metrics *metrics,
			   struct op_subject *subject)
{
	uint64_t *used = account->used;
	uint64_t cpu_us = take_units(&used[OP_TASK_CPU_NS], 1000),
		 system_ns = take_units(&used[OP_TASK_SYSTEM_NS], 1),
		 ticked_ns = system_ns + take_units(&used[OP_TASK_USER_NS], 1),
		 major_faults = take_units(&used[OP_TASK_MAJOR_FAULTS], 1);

	op_metrics_set(metrics, subject, OP_PROCESS_CPU, cpu_us);
	op_metrics_set(metrics, subject, OP_PROCESS_SYSTEM,
		       (uint64_t)((double)cpu_us / 1000 * (double)system_ns /
				  (double)OP_MAX(ticked_ns, 1)));
	op_metrics_set(metrics, subject, OP_PROCESS_FAULTS,
		       take_units(&used[OP_TASK_MINOR_FAULTS], 1) + major_faults);
	op_metrics_set(metrics, subject, OP_PROCESS_MAJOR_FAULTS, major_faults);
	op_metrics_set(metrics, subject, OP_PROCESS_SWITCHES,
		       take_units(&used[OP_TASK_SWITCHES], 1));
	op_metrics_set(metrics, subject, OP_PROCESS_PREEMPTIONS,
		       take_units(&used[OP_TASK_PREEMPTIONS], 1));
	op_metrics_set(metrics, subject, OP_PROCESS_EXITS, take_units(&account->exits, 1));
	op_metrics_set(metrics, subject, OP_PROCESS_FAILURES, take_units(&account->failures, 1));
	if (account->flags & OP_TASK_HAS_RUN_DELAY)
		op_metrics_set(metrics, subject, OP_PROCESS_RUN_DELAY,
			       take_units(&used[OP_TASK_RUN_DELAY_NS], OP_MS));
	if (account->flags & OP_TASK_HAS_IO) {
		op_metrics_set(metrics, subject, OP_PROCESS_READ,
			       take_units(&used[OP_TASK_READ_BYTES], 512));
		op_metrics_set(metrics, subject, OP_PROCESS_WRITTEN,
			       take_units(&used[OP_TASK_WRITTEN_BYTES], 512));
	}
}

/* A kernel thread that has never run holds nothing, and gets no entry. */
static void store_account(const struct pass *pass, struct op_account *account)
{
	struct op_metrics *metrics = &pass->sweep->metrics;
	struct op_value *resident = &account->resident;

	bool is_known = account->was_stored && (account->is_living || account->has_just_ended);

	account->has_just_ended = false;
	if (account->used[OP_TASK_CPU_NS] < 1000 && !account->exits && !resident->value &&
	    !is_known)
		return;
	struct op_subject *subject =
		op_sweep_subject(pass->sweep, OP_OF_PROCESS, number_of(pass, account), NULL);

	store_counters(account, metrics, subject);
	op_metrics_set(metrics, subject, OP_PROCESS_THREADS, account->threads);
	op_metrics_set(metrics, subject, OP_PROCESS_LIVING, account->is_living);
	if (account->flags & OP_TASK_HAS_MEMORY) {
		op_metrics_set(metrics, subject, OP_PROCESS_SWAPPED, account->swapped_kib);
		op_metrics_set(metrics, subject, OP_PROCESS_RESIDENT, 0);
		resident->least = OP_MIN(resident->least, resident->value);
		resident->most = OP_MAX(resident->most, resident->value);
		op_values_of(metrics, subject)[OP_PROCESS_RESIDENT] = *resident;
	}
	if (account->end_wall_ns)
		op_metrics_set(metrics, subject, OP_PROCESS_END, account->end_wall_ns / OP_MS);
	if (account->status >= 0)
		op_metrics_set(metrics, subject, OP_PROCESS_STATUS, (uint64_t)account->status);
	*resident = (struct op_value){ resident->value, resident->value, 0 };
}

static void tenure_free(struct op_accounts *accounts, struct op_tenure *tenure)
{
	if (tenure->account->is_pool)
		tenure->account->tenures--;
	else
		account_free(tenure->account);
	accounts->tenures--;
	free(tenure);
}

/* Stores a tenure's account, and returns whether the tenure can then be forgotten. */
static bool settle(const struct pass *pass, struct op_tenure *tenure)
{
	if (pass->sweep && !tenure->account->is_pool && !awaited_pool(pass, tenure))
		store_account(pass, tenure->account);
	return tenure->until_ns && tenure->until_ns < pass->forgets_until_ns &&
	       !tenure->account->has_just_ended;
}

static bool settle_tenures(void *untyped, void *context)
{
	const struct pass *pass = context;
	struct op_tenure *latest = untyped;

	for (struct op_tenure **link = &latest->earlier, *tenure; (tenure = *link);) {
		if (settle(pass, tenure)) {
			*link = tenure->earlier;
			tenure_free(pass->accounts, tenure);
		} else {
			link = &tenure->earlier;
		}
	}
	bool is_over = settle(pass, latest) && !latest->earlier;

	if (is_over)
		tenure_free(pass->accounts, latest);
	return is_over;
}

static bool settle_pool(void *untyped, void *pass)
{
	struct op_account *pool = untyped;
	bool is_over = !pool->tenures && !pool->members && !pool->has_parent;

	store_account(pass, pool);
	pool->members_before = pool->members;
	pool->members = 0;
	pool->has_parent = false;
	if (is_over)
		account_free(pool);
	return is_over;
}

static void find_sampled(const struct pass *pass, struct op_sampled *sampled)
{
	struct op_tenure *tenure = op_map_get(&pass->accounts->by_pid, sampled->pid);

	while (tenure && tenure->since_ns > sampled->time_ns)
		tenure = tenure->earlier;
	/* The PID may have gone to a process that was never seen. */
	if (!tenure || (tenure->until_ns && sampled->born_ns > tenure->until_ns))
		return;
	struct op_account *pool = awaited_pool(pass, tenure);

	sampled->process = number_of(pass, pool ? pool : tenure->account) + 1;
}

void op_accounts_store(struct op_accounts *accounts, struct op_sweep *sweep)
{
	uint64_t now_ns = op_now_ns();
	struct pass pass = { accounts, sweep, now_ns, now_ns - OP_MIN(now_ns, LINGER_NS) };

	if (accounts->segment != sweep->segment + 1)
		accounts->numbered = 0;
	accounts->segment = sweep->segment + 1;
	accounts->line_bytes -=
		OP_MIN(accounts->line_bytes,
		       sweep->metrics.measured_ns / (OP_SECOND / LINE_BYTES_A_SECOND));
	OP_EACH (sampled, sweep->sampled)
		find_sampled(&pass, sampled);
	op_map_sweep(&accounts->by_pid, settle_tenures, &pass);
	op_map_sweep(&accounts->pools, settle_pool, &pass);
	accounts->singles = 0;
}

void op_accounts_limit(struct op_accounts *accounts)
{
	uint64_t now_ns = op_now_ns();

	if (accounts->tenures >= MOST_TENURES)
		op_map_sweep(&accounts->by_pid, settle_tenures,
			     &(struct pass){ accounts, NULL, now_ns, now_ns - OP_SECOND });
}

static bool free_tenures(void *latest, void *accounts)
{
	for (struct op_tenure *tenure = latest, *earlier; tenure; tenure = earlier) {
		earlier = tenure->earlier;
		tenure_free(accounts, tenure);
	}
	return true;
}

void op_accounts_deinit(struct op_accounts *accounts)
{
	op_map_sweep(&accounts->by_pid, free_tenures, accounts);
	free(accounts->by_pid.slots);
	op_map_destroy(&accounts->pools, account_free);
	*accounts = (struct op_accounts){ 0 };
}
