#include "bpf/remote.h"

#include "bpf/programs/host.h"
#include "libutil/file.h"

#include <sys/uio.h>
#include <unistd.h>

#define PIECE 4096 /* Memory is read and cached in aligned pieces of this size. */
#define PIECES 64
#define IS_PRESENT (1ULL << 63) /* This is a bit of an entry of /proc/PID/pagemap. */

struct piece {
	uint64_t address, visit;
	bool is_readable;
	uint8_t bytes[PIECE];
};

struct op_remote {
	struct op_host host;
	struct op_watcher *watcher;
	const struct op_swept *swept; /* The thread that is being visited. */
	int pagemap;
	uint64_t visits;
	struct piece pieces[PIECES];
};

static const struct piece *piece_at(struct op_remote *remote, uint64_t address)
{
	struct piece *piece = &remote->pieces[op_mix(0, address) % PIECES];
	uint64_t entry;

	if (piece->visit == remote->visits && piece->address == address)
		return piece;
	piece->visit = remote->visits;
	piece->address = address;
	piece->is_readable =
		op_read_at(remote->pagemap, &entry, sizeof entry,
			   address / (uint64_t)getpagesize() * sizeof entry) &&
		entry & IS_PRESENT &&
		process_vm_readv(
			(pid_t)remote->swept->head.tid, &(struct iovec){ piece->bytes, PIECE },
			// NOLINTNEXTLINE(performance-no-int-to-ptr): it is the other process's
			1, &(struct iovec){ (void *)address, PIECE }, 1, 0) == PIECE;
	return piece;
}

static bool read_memory(void *context, void *to, size_t size, uint64_t address)
{
	for (size_t done = 0, part; done < size; done += part) {
		uint64_t offset = (address + done) % PIECE;
		const struct piece *piece = piece_at(context, address + done - offset);

		if (!piece->is_readable)
			return false;
		part = OP_MIN(size - done, PIECE - offset);
		memcpy((uint8_t *)to + done, piece->bytes + offset, part);
	}
	return true;
}

static bool find_mapping(void *context, uint64_t address, struct op_kernel_mapping *mapping)
{
	struct op_remote *remote = context;

	return op_watcher_find_mapping(remote->watcher, &remote->swept->thread, address, mapping);
}

struct op_remote *op_remote_new(struct op_watcher *watcher, struct op_unwinder *unwinder)
{
	struct op_remote *remote = OP_NEW(struct op_remote);

	remote->host = (struct op_host){ op_alloc(1, OP_WORKSPACE_BYTES),
					 op_unwinder_table(unwinder),
					 op_unwinder_scripts(unwinder),
					 read_memory,
					 find_mapping,
					 remote };
	remote->watcher = watcher;
	return remote;
}

void op_remote_free(struct op_remote *remote)
{
	free(remote->host.workspace);
	free(remote);
}

/* Returns a descriptor, which the caller closes to end the visit. */
static int visit(struct op_remote *remote, const struct op_swept *swept)
{
	OP_AUTO_FREE char *path = op_format("/proc/%u/pagemap", swept->head.tid);

	remote->swept = swept;
	remote->visits++;
	return remote->pagemap = open(path, O_RDONLY | O_CLOEXEC);
}

unsigned op_remote_reason(struct op_remote *remote, const struct op_swept *swept)
{
	OP_AUTO_CLOSE int pagemap = visit(remote, swept);
	struct op_sleep sleep = swept->sleep;

	if (!read_memory(remote, sleep.polled, sizeof sleep.polled, op_polled_address(&sleep)))
		memset(sleep.polled, 0, sizeof sleep.polled);
	return op_watcher_reason(remote->watcher, &sleep);
}

struct op_cursor op_remote_walk(struct op_remote *remote, const struct op_swept *swept)
{
	OP_AUTO_CLOSE int pagemap = visit(remote, swept);
	struct op_cursor walked = { 0 };

#ifdef HAVE_BPF_UNWINDER
	if (swept->thread.process_key)
		walked = op_hosted_native(&remote->host, &swept->thread);
#endif
	return op_watcher_still_waits(remote->watcher, swept) ? walked : (struct op_cursor){ 0 };
}
