/*
 * What passes between the programs that watch resources (bpf/resources) and user space. A
 * "resource" is memory, I/O, syncs or waiting. Each record of their ring starts with a struct
 * op_resource_head. A sample with a stack goes on to the end of a struct op_resource_sample, and
 * then has the unwinder's attachment (walked.h).
 */
#pragma once

#include "libdb/format/reason.h"

#include <stdbool.h>
#include <stdint.h>

#define OP_RESOURCE_RING_BYTES (2 << 20)
#define OP_DETAIL_BYTES 512
#define OP_MOST_KERNEL_FRAMES 24
#define OP_NAME_BYTES 16 /* The size of a thread's name in the kernel. */
#define OP_KNOWN_CALLS 512
#define OP_POLLED_WORDS 8
#define OP_REGISTER_SLOTS 34

enum op_resource { OP_MEMORY, OP_IO, OP_SYNCS, OP_WAITS, OP_RESOURCES };

/*
 * The hooks come in groups, which are attached together. That of switches serves syncs and waits.
 */
enum op_hook_group {
	OP_MEMORY_HOOKS,
	OP_IO_HOOKS,
	OP_SWITCH_HOOKS,
	OP_WAKER_HOOKS,
	OP_HOOK_GROUPS
};

#define OP_FULL_TIME 256 /* The scale of a group that is attached all the time. */

/* These stand in for an enum op_reason that user space has yet to choose. */
enum {
	OP_PARKED = 128, /* A condition variable or a semaphore, which may serve as a lock. */
	OP_POLLING,	 /* It depends on `polled`, which has yet to be read from the process. */
};

enum op_resource_news {
	OP_NEWS_SAMPLE,
	OP_NEWS_FREED,	   /* The page `token` was given back. */
	OP_NEWS_FORGOTTEN, /* It was moved or swapped out, or its process ended. */
	OP_NEWS_LEVELS,	   /* Only the process's levels of memory are reported. */
	OP_NEWS_OOM_KILL,  /* The process `pid` is about to be killed for lack of memory. */
};

/* How many bytes a process has. What is swapped out counts as anonymous. */
struct op_levels {
	uint64_t anonymous, shared;
};

struct op_resource_head {
	uint32_t pid, tid; /* They are IDs in the recorder's PID namespace. */
	uint64_t time_ns, cgroup_id;
	uint64_t pc; /* Where the thread left user code, or 0. */
	uint8_t news, resource, reason;
	uint8_t second_reason; /* A sleep is followed by a wait for a CPU, at the same stack. */
	uint8_t kernel_frames; /* How many addresses of `kernel` are set. */
	uint8_t is_forked;     /* The process has not called exec since its fork. */
	uint16_t unused;
	uint64_t weight, second_weight; /* They are bytes or nanoseconds, and either may be 0. */
	uint64_t sync_weight;		/* A wait may also be a sample of the time in syncs. */
	union {
		struct {
			/* The sample's page, and one that is no longer followed. Both may be 0. */
			uint64_t token, evicted_token;
			struct op_levels levels;
		};
		struct {
			uint32_t device; /* That of the file, in the kernel's encoding. */
			uint32_t file;	 /* enum op_file_is */
			uint64_t syncs;	 /* How many the thread began since its last sample. */
			char waker[OP_NAME_BYTES]; /* The process that ended the wait, or "". */
		};
	};
};

enum op_file_is { OP_FILE_UNKNOWN, OP_FILE_DEVICE, OP_FILE_NAMED, OP_FILE_PARTLY_NAMED };

struct op_resource_sample {
	struct op_resource_head head;
	uint64_t kernel[OP_MOST_KERNEL_FRAMES];
	/* A file's name, then its directory's, and so on. An empty name ends the list. */
	char names[OP_DETAIL_BYTES];
};

/* What the unwinder and the readers of runtimes need to know of a thread. */
struct op_thread {
	uint64_t mm;	      /* The address of its struct mm_struct. */
	uint64_t process_key; /* It is 0 if the thread has no user stack. */
	uint64_t pointer;     /* The address of its thread-local storage. */
	uint64_t folder_key;  /* It changes with the working directory. */
	uint32_t uid, is_main;
	/* Its struct pt_regs, from its entry to the kernel. */
	uint64_t registers[OP_REGISTER_SLOTS];
};

struct op_kernel_mapping {
	uint64_t start, end, file_offset;
	uint64_t file_key, file_check; /* Both are 0 for anonymous memory. */
};

/* What a system call may wait for. */
enum op_call_kind {
	OP_CALL_OTHER,
	OP_CALL_READ,
	OP_CALL_WRITE,
	OP_CALL_SYNC,	   /* Its first argument is a descriptor. */
	OP_CALL_SYNC_MANY, /* It has none. */
	OP_CALL_POLL,
	OP_CALL_SELECT,
	OP_CALL_FUTEX,
	OP_CALL_CONNECT,
	OP_CALL_LOCK,
	OP_CALL_CHILD,
	OP_CALL_SLEEP,
	OP_CALL_IDLE,
	OP_CALL_AIO,
};

/* What the reason for a sleep is worked out from. */
struct op_sleep {
	uint64_t arguments[3];
	uint64_t files;			  /* The address of the thread's struct files_struct. */
	uint64_t polled[OP_POLLED_WORDS]; /* The start of a set of descriptors, or what precedes a
					     futex. */
	uint8_t call;			  /* enum op_call_kind */
	uint8_t is_io;			  /* The kernel counts it as I/O wait. */
	uint8_t has_polled;
};

/* Returns the address in the process from which `polled` is to be read, or 0. */
static inline uint64_t op_polled_address(const struct op_sleep *sleep)
{
	if (sleep->call == OP_CALL_FUTEX)
		return (sleep->arguments[0] & ~7ULL) - sizeof sleep->polled;
	return sleep->call == OP_CALL_POLL     ? sleep->arguments[0]
	       : sleep->call == OP_CALL_SELECT ? sleep->arguments[1]
					       : 0;
}

/* What a sweep says of a thread. A wait that it reports is not counted again when it ends. */
struct op_swept {
	struct op_resource_head head; /* Its weights are 0 unless it reports a wait. */
	struct op_levels levels;
	uint64_t task, switches; /* Together they identify the wait. */
	uint64_t age_ns;	 /* For how long the thread has waited in all. */
	struct op_sleep sleep;
	struct op_thread thread;
	uint64_t kernel[OP_MOST_KERNEL_FRAMES];
};

/* Each class of samples has a budget, so that a flood of one kind costs no detail of another. */
enum op_pace_class {
	OP_PACE_MEMORY,
	OP_PACE_IO,
	OP_PACE_SYNCS,
	OP_PACE_WAITS,
	OP_PACE_PARKED,
	OP_PACE_TIMERS,
	OP_PACE_IDLE,
	OP_PACES = 8,
};

/* See bpf/resources/pace.h. */
struct op_pace {
	uint64_t interval_ns; /* The mean time between two samples that may be kept up for good. */
	uint64_t paid_ns;
	uint32_t shift;	   /* The least that a sample stands for is 2 to this power. */
	uint32_t burst;	   /* That doubles for each so many samples by which a source is ahead. */
	uint64_t halvings; /* The budget makes a sample cost the interval, doubled so often. */
	uint64_t unused[4];
};

enum op_question {
	OP_ASK_TO_BEGIN,
	OP_ASK_MAPPING,
	OP_ASK_REASON,
	OP_ASK_SWITCHES,
	OP_ASK_TO_FREEZE,
	OP_ASK_TO_THAW
};

/* The only entry of the map "resource_state", which user space has in its memory. */
struct op_resource_state {
	uint32_t is_on, starts_at_exec;
	/* Only this process and its descendants are watched, unless it is 0. */
	uint32_t followed_pid;
	uint32_t watched; /* It has a bit for each enum op_resource. */
	/*
	 * It changes whenever switches have gone unseen. The threads must then be counted afresh.
	 */
	uint64_t epoch;
	uint32_t scales[OP_HOOK_GROUPS]; /* Weights are multiplied by these, over OP_FULL_TIME. A
					    detached group has 0. */
	uint64_t page_size;
	uint64_t pid_namespace, pid_level; /* OP_ASK_TO_BEGIN sets them to the asker's. */
	struct op_pace paces[OP_PACES];
	uint8_t calls[OP_KNOWN_CALLS]; /* The enum op_call_kind of each system call. */
	uint64_t lost[OP_RESOURCES];   /* The weight of the samples that found the ring full. */
	struct op_sleep asked_sleep;   /* These two are for questions. */
	struct op_kernel_mapping found_mapping;
};

/* Each CPU's entry of the map "cpus". It has a cache line to itself. */
struct op_resource_cpu {
	uint64_t runs[OP_HOOK_GROUPS]; /* How often the hooks have run. */
	uint64_t unused[4];
};
