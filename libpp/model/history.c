#include "libpp/model/history.h"

const struct op_metrics *op_history_at(const struct op_history *history, size_t interval)
{
	static const struct op_metrics none;

	return interval < history->intervals.len ? &history->intervals.at[interval] : &none;
}

char *op_describe_happening(const struct op_happened *happened)
{
	return happened->count > 1
		       ? op_format("%s (%" PRIu64 " times)", happened->text, happened->count)
		       : op_strdup(happened->text);
}

void op_history_deinit(struct op_history *history)
{
	OP_EACH (metrics, history->intervals)
		op_metrics_deinit(metrics);
	OP_EACH (host, history->hosts)
		op_metrics_deinit(&host->metrics);
	free(history->hosts.at);
	free(history->intervals.at);
	free(history->processes.at);
	free(history->happenings.at);
	op_list_deinit(&history->absences);
}
