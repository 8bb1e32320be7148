#include "libmetrics/common/meter.h"

#define WRAP (1ULL << 32)

struct op_meter *op_meters_get(struct op_meters *meters, enum op_subject_kind kind, uint32_t number,
			       const char *name)
{
	uint64_t key =
		op_mix(name ? op_hash_bytes(name, strlen(name)) : 0, (uint64_t)kind << 32 | number);
	struct op_meter *meter = op_map_get(&meters->by_key, key);

	if (!meter) {
		meter = OP_NEW(struct op_meter);
		*meter = (struct op_meter){ kind, number, .name = op_strdup(name) };
		op_map_put(&meters->by_key, key, meter);
	}
	meter->is_seen = true;
	return meter;
}

static void meter_free(void *meter)
{
	free(((struct op_meter *)meter)->name);
	free(meter);
}

static bool store_or_remove(void *untyped, void *sweep)
{
	struct op_meter *meter = untyped;

	if (!meter->is_seen) {
		meter_free(meter);
		return true;
	}
	op_meter_store(meter, sweep);
	return false;
}

void op_meters_store(struct op_meters *meters, struct op_sweep *sweep)
{
	op_map_sweep(&meters->by_key, store_or_remove, sweep);
}

void op_meters_deinit(struct op_meters *meters)
{
	op_map_destroy(&meters->by_key, meter_free);
}

static bool is_counter(const struct op_meter *meter, unsigned metric)
{
	return op_subject_kinds[meter->kind].metrics[metric].type == OP_COUNTER;
}

void op_meter_add(struct op_meter *meter, unsigned metric, uint64_t amount)
{
	meter->present |= 1ULL << metric;
	meter->values[metric] += amount;
}

uint64_t op_meter_read(struct op_meter *meter, unsigned metric, uint64_t reading)
{
	uint64_t bit = 1ULL << metric, last = meter->readings[metric];
	bool has_last = meter->has_reading & bit;

	meter->has_reading |= bit;
	meter->readings[metric] = reading;
	if (!is_counter(meter, metric)) {
		meter->present |= bit;
		meter->values[metric] = reading;
	} else if (has_last && reading < last) {
		meter->was_reset |= bit;
	} else if (has_last) {
		op_meter_add(meter, metric, reading - last);
		return reading - last;
	}
	return 0;
}

uint64_t op_meter_read_wrapping(struct op_meter *meter, unsigned metric, uint64_t reading)
{
	uint64_t last = meter->readings[metric];

	if (reading >= last || last >= WRAP || last - reading < WRAP / 2)
		return op_meter_read(meter, metric, reading);
	uint64_t amount = op_meter_read(meter, metric, reading + WRAP);

	meter->readings[metric] = reading;
	return amount;
}

void op_meter_lose(struct op_meter *meter, unsigned metric)
{
	meter->has_reading &= ~(1ULL << metric);
	meter->present &= ~(1ULL << metric);
	meter->values[metric] = 0;
}

void op_meter_store(struct op_meter *meter, struct op_sweep *sweep)
{
	uint64_t stored = meter->is_hidden ? 0 : meter->present & ~meter->was_reset;
	struct op_subject *subject =
		stored ? op_sweep_subject(sweep, meter->kind, meter->number, meter->name) : NULL;

	for (unsigned metric = 0; metric < op_subject_kinds[meter->kind].metric_count; metric++) {
		if (stored >> metric & 1 && !op_subject_has(subject, metric))
			op_metrics_set(&sweep->metrics, subject, metric, meter->values[metric]);
		if (is_counter(meter, metric))
			meter->values[metric] = 0;
	}
	meter->is_seen = false;
	meter->was_reset = 0;
}
