#include "libformat/text/remarks.h"

#include "libformat/text/text.h"
#include "libutil/when.h"

static void put_remark(FILE *out, char *owned)
{
	op_put_owned_line(out, OP_REMARK, owned);
}

void op_put_remarks_before(FILE *out, const struct op_profile *profile, size_t interval,
			   bool with_events)
{
	if (!interval)
		return;
	const struct op_interval *next = &profile->intervals.at[interval], *before = next - 1;
	uint64_t end_ns = before->span.until_wall_ns, start_ns = next->span.from_wall_ns;
	uint64_t distance_ns = op_distance(end_ns, start_ns);

	if (distance_ns >= OP_SEAMLESS_NS)
		put_remark(out,
			   op_format(start_ns > end_ns ? "gap of %s" : "the clock goes back by %s",
				     op_duration_text(distance_ns).text));
	if (op_zone_offset_ns(before->span.from_wall_ns) != op_zone_offset_ns(start_ns))
		put_remark(out, op_format("local time is now %s",
					  strrchr(op_time_text(start_ns).text, ' ') + 1));
	if (with_events && before->event != next->event)
		put_remark(out, op_format("the event is now %s:%" PRIu64,
					  profile->events.at[next->event].info.name,
					  op_profile_event_count(profile, next->event)));
}

void op_put_remarks_after(FILE *out, const struct op_profile *profile, size_t interval)
{
	OP_EACH (happened, profile->history.happenings) {
		if (happened->interval != interval)
			continue;
		OP_AUTO_FREE char *text = op_describe_happening(happened);

		put_remark(out, op_format("%.19s %s", op_time_text(happened->wall_ns).text, text));
	}
	if (profile->intervals.at[interval].mark)
		put_remark(out, op_format("mark:%s", profile->intervals.at[interval].mark));
}
