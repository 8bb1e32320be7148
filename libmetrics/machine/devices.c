/*
 * Reads the counters of disks and network interfaces. One that has never been used is not stored.
 */
#include "libmetrics/machine/readers.h"

#include "libutil/file.h"

#include <sys/sysmacros.h>
#include <unistd.h>

#define MOST_INTERFACES 512 /* Any further virtual ones are left out. */

/* A disk's marks. */
enum { IS_EXAMINED = 1, IS_PARTITION = 2, IS_STACKED = 4, IS_REAL = 8 };

/* The columns of /proc/diskstats, after the name. */
enum {
	READS,
	READ_SECTORS = 2,
	READ_MS,
	WRITES,
	WRITTEN_SECTORS = 6,
	WRITE_MS,
	BUSY_MS = 9,
	DISK_COLUMNS
};

/* A device-mapper disk is shown by the name that it was given. */
static void examine_disk(struct op_host *host, struct op_meter *disk, const uint64_t numbers[2])
{
	OP_AUTO_FREE char *folder = op_format("%s/sys/dev/block/%" PRIu64 ":%" PRIu64, host->root,
					      numbers[0], numbers[1]);
	OP_AUTO_CLOSE int dir = open(folder, O_PATH | O_CLOEXEC);
	OP_AUTO_LIST struct op_list below = { 0 };
	OP_AUTO_FREE char *given = op_read_text("%s/dm/name", folder);

	op_failed(op_list_dir(dir, "slaves", &below));
	disk->marks = IS_EXAMINED | (faccessat(dir, "partition", F_OK, 0) ? 0 : IS_PARTITION) |
		      (below.len ? IS_STACKED : 0) |
		      (faccessat(dir, "device", F_OK, 0) ? 0 : IS_REAL);
	if (given && *given) {
		free(disk->name);
		disk->name = op_strdup(given);
	}
}

/*
 * If one of a device's counters goes back, it is another device, and none of its amounts is known.
 */
static bool was_replaced(struct op_meter *device)
{
	if (device->was_reset)
		device->was_reset = UINT64_MAX;
	return device->was_reset;
}

/* Returns for how long the disk was busy, or 0 if it does not count toward the machine's totals. */
static uint64_t read_disk(struct op_meter *disk, struct op_meter *machine, const uint64_t *columns)
{
	uint64_t read = op_meter_read(disk, OP_DISK_READ, columns[READ_SECTORS]),
		 written = op_meter_read(disk, OP_DISK_WRITTEN, columns[WRITTEN_SECTORS]),
		 busy_ms = op_meter_read_wrapping(disk, OP_DISK_BUSY, columns[BUSY_MS]);

	op_meter_read(disk, OP_DISK_READS, columns[READS]);
	op_meter_read(disk, OP_DISK_WRITES, columns[WRITES]);
	op_meter_read_wrapping(disk, OP_DISK_READ_TIME, columns[READ_MS]);
	op_meter_read_wrapping(disk, OP_DISK_WRITE_TIME, columns[WRITE_MS]);
	disk->is_hidden = !columns[READS] && !columns[WRITES];
	if (was_replaced(disk) || !(disk->marks & IS_REAL) || disk->marks & IS_STACKED)
		return 0;
	op_meter_add(machine, OP_MACHINE_READ, read);
	op_meter_add(machine, OP_MACHINE_WRITTEN, written);
	return busy_ms;
}

void op_read_disks(struct op_host *host, struct op_meters *meters, struct op_stacked_disks *stacked)
{
	struct op_meter *machine = op_machine_meter(meters);
	char *rest = op_host_read(host, "/proc/diskstats");
	uint64_t numbers[2], columns[DISK_COLUMNS], most_busy_ms = 0;

	if (!rest) {
		op_host_lacks(host, "disks: /proc/diskstats cannot be read: %m");
		return;
	}
	stacked->len = 0;
	for (char *line; (line = op_next_line(&rest));) {
		char *after = line + strspn(line, " 0123456789");
		const char *name = strsep(&after, " ");

		if (op_take_numbers(line, numbers, 2) < 2 ||
		    op_take_numbers(after, columns, DISK_COLUMNS) < DISK_COLUMNS)
			continue;
		struct op_meter *disk = op_meters_get(meters, OP_OF_DISK, 0, name);

		/* An unused device may yet be set up, so it is examined only once it is in use. */
		if (!disk->marks && (columns[READS] || columns[WRITES]))
			examine_disk(host, disk, numbers);
		if (disk->marks & IS_STACKED)
			OP_PUSH(*stacked, makedev(numbers[0], numbers[1]));
		uint64_t busy_ms = read_disk(disk, machine, columns);

		disk->is_hidden |= !!(disk->marks & IS_PARTITION);
		most_busy_ms = OP_MAX(most_busy_ms, busy_ms);
	}
	op_meter_add(machine, OP_MACHINE_READ, 0);
	op_meter_add(machine, OP_MACHINE_WRITTEN, 0);
	op_meter_add(machine, OP_MACHINE_DISK_BUSY, most_busy_ms);
}

/* The columns of /proc/net/dev. Those for sending follow those for receiving. */
enum { BYTES, PACKETS, ERRORS, DROPS, SENT = 8, NET_COLUMNS = SENT + DROPS + 1 };

/* The service's /sys need not show the machine's interfaces, so they are told apart by name. */
static bool is_real_interface(const char *name)
{
	static const char *const prefixes[] = { "eth", "en", "em", "wl", "ww", "ib", "venet" };

	for (size_t i = 0; i < OP_LEN(prefixes); i++)
		if (op_starts_with(name, prefixes[i]))
			return !strchr(name, '.');
	return false;
}

static void read_interface(struct op_meter *net, struct op_meter *machine, const uint64_t *columns)
{
	uint64_t received = op_meter_read(net, OP_NET_RECEIVED, columns[BYTES]),
		 sent = op_meter_read(net, OP_NET_SENT, columns[SENT + BYTES]);

	op_meter_read(net, OP_NET_PACKETS_RECEIVED, columns[PACKETS]);
	op_meter_read(net, OP_NET_PACKETS_SENT, columns[SENT + PACKETS]);
	op_meter_read(net, OP_NET_DROPS, columns[DROPS] + columns[SENT + DROPS]);
	op_meter_read(net, OP_NET_ERRORS, columns[ERRORS] + columns[SENT + ERRORS]);
	net->is_hidden = !columns[PACKETS] && !columns[SENT + PACKETS];
	if (was_replaced(net) || !is_real_interface(net->name))
		return;
	op_meter_add(machine, OP_MACHINE_RECEIVED, received);
	op_meter_add(machine, OP_MACHINE_SENT, sent);
}

void op_read_interfaces(struct op_host *host, struct op_meters *meters)
{
	struct op_meter *machine = op_machine_meter(meters);
	char *rest = op_read_network_file(host, "dev");
	uint64_t columns[NET_COLUMNS];
	size_t count = 0;

	for (char *line; (line = op_next_line(&rest));) {
		const char *name = op_trim(strsep(&line, ":"));

		if (op_take_numbers(line, columns, NET_COLUMNS) == NET_COLUMNS &&
		    (++count <= MOST_INTERFACES || is_real_interface(name)))
			read_interface(op_meters_get(meters, OP_OF_NET, 0, name), machine, columns);
	}
	if (count > MOST_INTERFACES)
		op_host_lacks(host, "virtual network interfaces after the first %d",
			      MOST_INTERFACES);
}
