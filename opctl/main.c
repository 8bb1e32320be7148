/* opctl: sets up, starts and stops the daemon. Also installed as opcontrol. */
#include "opctl/opctl.h"

int main(int argc, char **argv)
{
	OP_AUTO(command_deinit) struct command command = { 0 };
	struct op_error *err = command_parse(&command, argc, argv);

	return op_cli_finish(&opctl_tool, err ? err : command_run(&command));
}
