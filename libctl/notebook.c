#include "libctl/notebook.h"

#include "libutil/clock.h"
#include "libutil/file.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define VARIABLE "OPSCOPE_TRACE"
/* Identifies the layout below, which libopscope and optrace share even across releases. */
#define MAGIC 0x3165746f6e706fULL
#define SLOTS 16384
#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

struct op_notebook_pages {
	/* The counters hold how many notes were begun, read, and dropped for lack of room. */
	uint64_t magic, begun, taken, lost;
	struct slot {
		/* The number of the note, from 1. It is set once the note is complete. */
		uint64_t written;
		struct op_user_note note;
	} slots[SLOTS];
};

/* Populates the whole mapping now, so that the trace does not fill with the ring's page faults. */
static struct op_notebook_pages *map_pages(int fd)
{
	void *pages = mmap(NULL, sizeof(struct op_notebook_pages), PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_POPULATE, fd, 0);

	return pages == MAP_FAILED ? NULL : pages;
}

struct op_error *op_notebook_create(struct op_notebook *book)
{
	OP_AUTO_CLOSE int fd = memfd_create("optrace", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || ftruncate(fd, sizeof *book->pages) || fcntl(fd, F_ADD_SEALS, SEALS) ||
	    !(book->pages = map_pages(fd)))
		return op_remedy(op_fail_errno("cannot make memory to share with the command"),
				 "leave the group user out");
	OP_AUTO_FREE char *path = op_format("/proc/%d/fd/%d", getpid(), fd);

	book->pages->magic = MAGIC;
	book->fd = op_take_fd(&fd);
	setenv(VARIABLE, path, 1);
	return NULL;
}

/* Whether to skip the next note. Its writer may have been killed before finishing it. */
static bool gives_up_on_next(struct op_notebook *book)
{
	if (__atomic_load_n(&book->pages->begun, __ATOMIC_RELAXED) <= book->taken)
		return false;
	book->stuck_since_ns = book->stuck_since_ns ? book->stuck_since_ns : op_now_ns();
	return op_now_ns() - book->stuck_since_ns > OP_SECOND;
}

bool op_notebook_take(struct op_notebook *book, struct op_user_note *note)
{
	const struct slot *slot = &book->pages->slots[book->taken % SLOTS];
	bool is_whole = __atomic_load_n(&slot->written, __ATOMIC_ACQUIRE) == book->taken + 1;

	if (!is_whole && !gives_up_on_next(book))
		return false;
	*note = slot->note;
	note->text[sizeof note->text - 1] = '\0';
	book->stuck_since_ns = 0;
	book->reported_lost -= !is_whole;
	__atomic_store_n(&book->pages->taken, ++book->taken, __ATOMIC_RELEASE);
	return is_whole;
}

uint64_t op_notebook_take_lost(struct op_notebook *book)
{
	uint64_t before = book->reported_lost;

	book->reported_lost = __atomic_load_n(&book->pages->lost, __ATOMIC_RELAXED);
	return book->reported_lost - before;
}

void op_notebook_close(struct op_notebook *book)
{
	if (!book->pages)
		return;
	munmap(book->pages, sizeof *book->pages);
	close(book->fd);
	book->pages = NULL;
}

/* optrace may have ended and its PID been reused, so the path may lead to any file. */
void op_notebook_find(struct op_notebook *book)
{
	const char *path = secure_getenv(VARIABLE);
	struct stat info;

	if (!path || stat(path, &info) || !S_ISREG(info.st_mode) ||
	    info.st_size != sizeof *book->pages)
		return;
	OP_AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
	struct op_notebook_pages *pages =
		fd >= 0 && fcntl(fd, F_GET_SEALS) > 0 ? map_pages(fd) : NULL;

	book->pages = pages && pages->magic == MAGIC ? pages : NULL;
}

void op_notebook_write(struct op_notebook *book, enum op_note_kind kind, const char *text)
{
	struct op_notebook_pages *pages = book->pages;

	if (!pages)
		return;
	struct op_user_note note = { (uint32_t)getpid(), (uint32_t)gettid(), op_now_ns(), kind,
				     "" };
	uint64_t number = __atomic_load_n(&pages->begun, __ATOMIC_RELAXED);

	memcpy(note.text, text, strnlen(text, sizeof note.text - 1));
	do {
		if (number >= __atomic_load_n(&pages->taken, __ATOMIC_ACQUIRE) + SLOTS) {
			__atomic_add_fetch(&pages->lost, 1, __ATOMIC_RELAXED);
			return;
		}
	} while (!__atomic_compare_exchange_n(&pages->begun, &number, number + 1, true,
					      __ATOMIC_RELAXED, __ATOMIC_RELAXED));
	pages->slots[number % SLOTS].note = note;
	__atomic_store_n(&pages->slots[number % SLOTS].written, number + 1, __ATOMIC_RELEASE);
}
